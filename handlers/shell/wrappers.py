"""Which programs start other programs, and where in their arguments the other one stands."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import dropwhile

from hookbus.handlers.shell import repeaters, runners, shells
from hookbus.handlers.shell.launches import Launch, Leading, Script, Step, leading_options, values_of
from hookbus.handlers.shell.reading import Command
from hookbus.handlers.shell.words import names

Unwrapper = Callable[[Command], Iterator[Step]]
_PACKAGE_VERSION = re.compile(r"(?<=\w)(?:@|\[|[=<>~]=).*")
# Those that a program or a built-in shares its name with.
_OWN_SUBCOMMANDS = names("dlx env exec i info init install link ls patch rm set test unlink unset version x")
_PYTHON = re.compile(r"(?:python|pypy)[\d.]*t?")


@dataclass(frozen=True)
class Wrapper:
    """A program of the form `NAME [OPTION…] [OPERAND…] COMMAND…`. Options are listed with spaces between."""

    valued: str = ""
    """The options that take a value."""
    operands: int = 0
    """How many words of its own come before the command, such as `timeout`'s duration."""
    inert: str = ""
    """With one of these options it runs nothing."""
    code: str = ""
    """The options whose value is shell code."""
    folder: str = ""
    """The options whose value is the folder to run in."""
    joins: bool = False
    """The command's words are joined and given to a shell."""
    opens_shell: bool | str = False
    """With no command it starts a shell that reads what it is fed: always, or with one of these options."""
    packages: bool = False
    """The command may carry a version, as in `ruff@0.5`."""

    def __call__(self, command: Command) -> Iterator[Step]:
        return self.unwrap(command, command.arguments)

    def unwrap(self, command: Command, words: list[str]) -> Iterator[Step]:
        valued = f"{self.valued} {self.code} {self.folder}".split()
        first = leading = leading_options(words, valued)
        if first.first(self.inert.split()) is not None:
            return
        while True:
            rest, guess = leading.rest, leading is not first
            if self.operands:  # options may follow them: `ssh host -t ls`, `kubectl exec pod -- ls`
                after = leading_options(rest[self.operands :], valued)
                leading.options.update(after.options)
                rest = after.rest
                guess |= after.unsure and not self.joins  # `docker run IMAGE --port $PORT`
            code = leading.first(self.code.split())
            if code is not None:
                yield Script([code, *map(shlex.quote, rest)])
            elif rest := rest if self.joins or self.packages else list(dropwhile(_is_setting, rest)):
                yield self._start(rest, leading.first(self.folder.split()), guess)
            elif leading is first and self._opens_shell(first):
                yield from shells.script_on_stdin(command)
            if not (leading.unsure and leading.rest):
                return
            leading = leading_options(leading.rest[1:], valued)  # read it again as if the option took a value

    def _start(self, words: list[str], folder: str | None, guess: bool) -> Step:
        if self.joins:
            return Launch(["eval", *words], implied=True) if guess else Script(words)
        if self.packages:
            words = [_PACKAGE_VERSION.sub("", words[0]), *words[1:]]
        return Launch(words, folder, implied=guess)

    def _opens_shell(self, leading: Leading) -> bool:
        if isinstance(self.opens_shell, str):
            return leading.first(self.opens_shell.split()) is not None
        return self.opens_shell


def _is_setting(word: str) -> bool:
    """`NAME=value`, for the command's environment."""
    return "=" in word


@dataclass(frozen=True)
class Subcommands:
    """A program that is a wrapper only under some subcommands, such as `uv run`."""

    names: tuple[str, ...]
    wrapper: Wrapper

    def __call__(self, command: Command) -> Iterator[Step]:
        valued = f"{self.wrapper.valued} {self.wrapper.folder}".split()
        words, seen = command.arguments, ""
        for _ in range(8):
            leading = leading_options(words, valued)
            if not leading.rest:
                return
            words, longer = leading.rest[1:], f"{seen} {leading.rest[0]}".lstrip()
            if longer in self.names:
                yield from self.wrapper.unwrap(command, words)
                return
            if any(name.startswith(f"{longer} ") for name in self.names):
                seen = longer
            elif not (leading.unsure or "-f" in leading.options):  # `docker compose -f FILE exec`
                return


def _env(command: Command) -> Iterator[Step]:
    """`env -S` splits its value into more arguments for env itself."""
    for step in Wrapper("-a -u -P --unset", code="-S --split-string", folder="-C --chdir")(command):
        yield Script(["env", *step.words]) if isinstance(step, Script) else step


def _runuser(command: Command) -> Iterator[Step]:
    runs_directly = values_of(command.arguments, "-u", "--user")
    return Wrapper("-g -G -u --group --user")(command) if runs_directly else shells.switch_user(command)


def _package_manager(command: Command) -> Iterator[Step]:
    """`yarn prisma` and `yarn run prisma` start an installed program, if no script has that name."""
    yield from _PACKAGE_RUNNER(command)
    rest = leading_options(command.arguments, ("-C", "-F", "--cwd", "--dir", "--filter")).rest
    rest = rest[rest[:1] == ["run"] :]
    if rest and rest[0] not in _OWN_SUBCOMMANDS:
        yield Launch(rest, implied=True)


_UV = Wrapper(
    "-p -w -i -P --python --with --with-requirements --with-editable --from --extra --group --package "
    "--project --env-file --index",
    folder="--directory",
    packages=True,
)
_NPX = Wrapper(
    "-p -w -F --package --workspace --filter --prefix", code="-c --call", folder="-C", packages=True
)
_PACKAGE_RUNNER = Subcommands(("exec", "dlx", "x"), _NPX)
_CONTAINER = Wrapper(
    "-a -c -e -h -H -l -m -p -u -v -w --context --env --env-file --file --label --memory --mount --name "
    "--network --platform --publish --user --volume --workdir --add-host --cap-add --cap-drop --device "
    "--gpus --hostname --pull --restart --security-opt --shm-size --tmpfs --ulimit",
    operands=1,
    code="--entrypoint",
)
_IN_CONTAINER = ("exec", "run", "container exec", "container run", "compose exec", "compose run")
_BY_NAMES: dict[str, Unwrapper] = {
    shells.SHELLS: shells.shell,
    "powershell pwsh": shells.powershell,
    "invoke-expression": shells.invoke_expression,
    "cmd": shells.cmd,
    "wsl": Wrapper("-d -u --distribution --user", folder="--cd", joins=True),
    ". source": shells.source,
    "at batch": shells.script_on_stdin,
    "alias": shells.alias,
    "eval": shells.evaluate,
    "trap": shells.trap,
    "su script": shells.switch_user,
    "git": shells.git,
    "node perl php ruby": shells.interpreter,
    "find gfind": repeaters.find,
    "fd fdfind": repeaters.fd,
    "xargs gxargs": repeaters.xargs,
    "parallel": repeaters.parallel,
    "env": _env,
    "runuser": _runuser,
    "! builtin busybox chronic coproc nocorrect noglob nohup setsid toybox unbuffer valgrind": Wrapper(),
    "sudo doas pkexec": Wrapper(
        "-a -C -c -g -h -p -R -r -T -t -U -u --group --host --prompt --user",
        inert="-e -l --edit --list",
        folder="-D --chdir",
        opens_shell="-i -s --login --shell",
    ),
    "command": Wrapper(inert="-v -V"),
    "exec": Wrapper("-a"),
    "arch xcrun": Wrapper("--sdk --toolchain", inert="--find"),
    "time gtime": Wrapper("-f -o --format --output"),
    "timeout gtimeout": Wrapper("-k -s --kill-after --signal", operands=1),
    "nice": Wrapper("-n --adjustment"),
    "ionice": Wrapper("-c -n --class --classdata", inert="-p -P -u"),
    "chrt taskset": Wrapper("-D -P -T", operands=1, inert="-p"),
    "stdbuf": Wrapper("-e -i -o --error --input --output"),
    "caffeinate": Wrapper("-t -w"),
    "chroot": Wrapper("--groups --userspec", operands=1, opens_shell=True),
    "gosu su-exec setarch": Wrapper(operands=1),
    "flock": Wrapper("-E -w --timeout --wait", operands=1, code="-c --command"),
    "nsenter": Wrapper("-G -S -t --target", opens_shell=True),
    "unshare": Wrapper("-G -R -S", folder="-w --wd", opens_shell=True),
    "cross-env fakeroot firejail setpriv prlimit": Wrapper(),
    "systemd-run": Wrapper("-E -H -M -p -u --property --unit"),
    "strace ltrace": Wrapper("-a -b -e -E -I -o -O -p -P -s -S -u -X"),
    "xvfb-run": Wrapper("-e -f -n -p -s -w --server-args"),
    "sshpass": Wrapper("-d -f -p -P"),
    "screen": Wrapper("-c -e -h -p -S -t -T", inert="-r -x -X -l"),
    "watch": Wrapper("-n -q --interval", joins=True),
    "ssh": Wrapper(
        "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -P -p -Q -R -S -W -w",
        operands=1,
        joins=True,
        opens_shell=True,
    ),
    "tmux": Subcommands(
        ("new", "new-session", "new-window", "split-window"),
        Wrapper("-c -e -f -L -n -S -s -t -x -y", joins=True),
    ),
    "uvx": _UV,
    "uv": Subcommands(("run", "tool run"), _UV),
    "npx bunx pnpx": _NPX,
    "npm": _PACKAGE_RUNNER,
    "pnpm yarn bun": _package_manager,
    "rimraf": runners.rimraf,
    "asdf nodenv pyenv rbenv": Subcommands(("exec",), Wrapper()),
    "chamber devbox doppler dotenvx infisical mise op rtx": runners.after_dashes,
    "dotenv": runners.dotenv,
    "nix": runners.nix,
    "nix-shell": runners.nix_shell,
    "concurrently hyperfine": runners.each_operand,
    "entr": Wrapper(joins=True),
    "hatch pdm pipenv pipx pixi poetry rye": Subcommands(("run",), Wrapper("-C -e -P --spec", packages=True)),
    "conda mamba micromamba": Subcommands(("run",), Wrapper("-n -p --name --prefix", folder="--cwd")),
    "bundle": Subcommands(("exec",), Wrapper()),
    "direnv": Subcommands(("exec",), Wrapper(operands=1)),
    "aws-vault": Subcommands(("exec",), Wrapper("-d", operands=1)),
    "hookbus": Subcommands(("mcp",), Wrapper("--url --namespace")),
    "docker docker-compose nerdctl podman": Subcommands(_IN_CONTAINER, _CONTAINER),
    "kubectl oc": Subcommands(("exec",), Wrapper("-c -n --container --context --namespace", operands=1)),
}
_UNWRAPPERS = {name: unwrapper for group, unwrapper in _BY_NAMES.items() for name in group.split()}


def unwrapper_for(name: str) -> Unwrapper | None:
    return _UNWRAPPERS.get(name) or (shells.python if _PYTHON.fullmatch(name) else None)

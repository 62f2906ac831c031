"""Which programs start other programs or run code, and where in their arguments that stands."""

from __future__ import annotations

import base64
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import dropwhile, takewhile

from hookbus.handlers.shell.arguments import Leading, leading_options, program_named, values_of
from hookbus.handlers.shell.commands import Command, Eval, Launch, Step
from hookbus.handlers.shell.inline import steps_in
from hookbus.handlers.shell.listings import FIND_ACTIONS, find_roots
from hookbus.handlers.shell.syntax import TooLarge, Unreadable
from hookbus.handlers.shell.words import ITEM, MARKS, UNKNOWN, has_unknown, names, program_name

REMOTE_WRAPPERS = names("chroot docker docker-compose kubectl nerdctl nsenter oc podman sail ssh wsl")
_LANGUAGES = dict.fromkeys(names("node nodejs ts-node tsx"), "node")
_LANGUAGES |= {each: each for each in names("perl php ruby")}
Unwrapper = Callable[[Command], Iterator[Step]]
_PACKAGE_VERSION = re.compile(r"(?<=\w)(?:@|\[|[=<>~]=).*")
# Those that a program or a built-in shares its name with.
_OWN_SUBCOMMANDS = names("dlx env exec i info init install link ls patch rm set test unlink unset version x")
_PYTHON = re.compile(r"(?:python|pypy)[\d.]*t?")
_STDIN = ("-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")
_GIT_CODE = re.compile(
    r"(?:alias\.[^=]*=!|(?:core\.(?:pager|editor|sshcommand|fsmonitor)|diff\.external|sequence\.editor)=)(.*)",
    re.IGNORECASE | re.DOTALL,
)
_POWERSHELL_VALUED = re.compile(r"config|custom|ep|ex|i[fn]p?(?!t)|o|se|v|w")
_CMD_VARIABLE = re.compile(r"%(\w+)%")
_XARGS_VALUED = names(
    "-a -d -E -I -J -L -n -P -R -S -s --arg-file --delimiter --max-args --max-chars --max-procs"
)
_PARALLEL_VALUED = names("-a -C -d -E -I -j -L -n -N -P -S -s --colsep --jobs --joblog --timeout")
_PLACEHOLDER = re.compile(r"\{[\d./#%]{0,4}\}")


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
                yield Eval([code, *map(shlex.quote, rest)])
            elif rest := rest if self.joins or self.packages else list(dropwhile(_is_setting, rest)):
                yield self._start(rest, leading.first(self.folder.split()), guess)
            elif leading is first and self._opens_shell(first):
                yield from script_on_stdin(command)
            if not (leading.unsure and leading.rest):
                return
            leading = leading_options(leading.rest[1:], valued)  # read it again as if the option took a value

    def _start(self, words: list[str], folder: str | None, guess: bool) -> Step:
        if self.joins:
            return Launch(["eval", *words], implied=True) if guess else Eval(words)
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
        yield Eval(["env", *step.words]) if isinstance(step, Eval) else step


def _runuser(command: Command) -> Iterator[Step]:
    runs_directly = values_of(command.arguments, "-u", "--user")
    return Wrapper("-g -G -u --group --user")(command) if runs_directly else switch_user(command)


def _package_manager(command: Command) -> Iterator[Step]:
    """`yarn prisma` and `yarn run prisma` start an installed program, if no script has that name."""
    yield from _PACKAGE_RUNNER(command)
    for code in values_of(command.arguments, "-e", "--eval") if command.name == "bun" else ():
        yield from steps_in(code, "node")
    rest = leading_options(command.arguments, ("-C", "-F", "--cwd", "--dir", "--filter")).rest
    rest = rest[rest[:1] == ["run"] :]
    if rest and rest[0] not in _OWN_SUBCOMMANDS:
        yield Launch(rest, implied=True)


# Programs that are given code


def shell(command: Command) -> Iterator[Step]:
    words, letters, at = command.arguments, "", 0
    while at < len(words) and words[at].startswith(("-", "+")):
        word, at = words[at], at + 1
        if has_unknown(word):
            raise Unreadable(f"an option of `{command.name}` is known only at run time; write it out")
        if word in ("-", "--"):
            break
        if word in ("--version", "--help"):
            return
        if word.startswith("--command="):
            yield Eval([word.partition("=")[2]])
        elif word.startswith("--"):
            letters += "c" * (word == "--command")
            at += word in ("--rcfile", "--init-file")
        else:
            letters += word.replace("n", "") if word[0] == "+" or "+n" in words else word
            at += word.count("o") + word.count("O")
    rest = words[at:]
    if "c" in letters:
        yield Eval(rest[:1], rest[1:])
    elif "s" in letters or not rest:
        yield from script_on_stdin(command)
    elif "n" not in letters:  # `-n` checks a file's syntax and runs nothing
        yield from _script_file(command, rest)


def powershell(command: Command) -> Iterator[Step]:
    words, at = command.arguments, 0
    while at < len(words) and words[at].startswith(("-", "/")) and words[at] != "-":
        option, at = words[at].lstrip("-/").lower(), at + 1
        if has_unknown(option):
            raise Unreadable(f"an option of `{command.name}` is known only at run time; write it out")
        if "version".startswith(option) and at == len(words):
            return
        if "file".startswith(option) and words[at:] not in ([], ["-"]):
            yield from _script_file(command, words[at:])
            return
        if option == "ec" or "encodedcommand".startswith(option):
            yield Eval([_decoded("".join(words[at : at + 1]))], in_powershell=True)
            return
        if "command".startswith(option):
            break
        at += _POWERSHELL_VALUED.match(option) is not None
    if words[at:] in ([], ["-"]):
        yield from (Eval(step.words, (), False, in_powershell=True) for step in script_on_stdin(command))
    else:
        yield Eval(words[at:], in_powershell=True)


def _decoded(code: str) -> str:
    try:
        return MARKS.sub(UNKNOWN, base64.b64decode(code, validate=True).decode("utf-16-le"))
    except ValueError:
        return UNKNOWN


def invoke_expression(command: Command) -> Iterator[Step]:
    yield Eval(command.arguments, in_powershell=True)


def cmd(command: Command) -> Iterator[Step]:
    """Its lines are near enough to PowerShell's, which knows `del` and `rd` too."""
    for at, word in enumerate(command.arguments):
        if word.lower() in ("/c", "//c", "/k", "//k"):
            words = [_CMD_VARIABLE.sub(r"${env:\1}", each) for each in command.arguments[at + 1 :]]
            yield Eval(words, in_powershell=True)
            return


def source(command: Command) -> Iterator[Step]:
    if rest := leading_options(command.arguments, ()).rest:
        yield from _script_file(command, rest)


def script_on_stdin(command: Command) -> Iterator[Step]:
    if command.stdin == UNKNOWN:
        raise _piped_code(command)
    if command.stdin:
        yield Eval([command.stdin], keeps_stdin=False)


def evaluate(command: Command) -> Iterator[Step]:
    yield Eval(command.arguments[command.arguments[:1] == ["--"] :])


def trap(command: Command) -> Iterator[Step]:
    rest = leading_options(command.arguments, ()).rest
    if len(rest) > 1 and "-" not in command.arguments:
        yield Eval(rest[:1])


def alias(command: Command) -> Iterator[Step]:
    """An agent's shell may outlive the line, so an alias is judged when it is made."""
    for word in command.arguments:
        yield Eval([word.partition("=")[2]])


def switch_user(command: Command) -> Iterator[Step]:
    """`su` and `script`, whose `-c` may stand anywhere."""
    scripts = values_of(command.arguments, "-c", "--command", "--session-command")
    for code in scripts:
        yield Eval([code])
    if not scripts:
        yield from script_on_stdin(command)


def git(command: Command) -> Iterator[Step]:
    rest = leading_options(command.arguments, program_named("git").valued).rest
    if "-c" in command.arguments:
        for setting in values_of(command.arguments[: len(command.arguments) - len(rest)], "-c"):
            name, _, value = setting.partition("=")
            if code := _GIT_CODE.match(setting):
                yield Eval([code[1]])
            elif rest and name.lower() == f"alias.{rest[0].lower()}":
                yield Launch(["git", *value.split(), *rest[1:]])
    match rest:
        case ["rebase", *words]:
            yield from (Eval([code]) for code in values_of(words, "-x", "--exec"))
        case ["bisect", "run", *words]:
            yield Launch(words)
        case ["submodule", *words] if "foreach" in words:
            yield Eval(leading_options(words[words.index("foreach") + 1 :], ()).rest)


def python(command: Command) -> Iterator[Step]:
    """`python -m pip` is also `pip`, and `python manage.py` also `manage.py`."""
    words = command.arguments
    for at, word in enumerate(words):
        if inline := re.match(r"-[bBdEiIOPqRsSuvx]*([cm])(.*)", word, re.DOTALL):
            first, *rest = [inline[2], *words[at + 1 :]] if inline[2] else words[at + 1 :] or [""]
            if inline[1] == "m":
                yield Launch([first.removesuffix(".__main__"), *rest], implied=True)
            else:
                yield from steps_in(first, "python")
            return
        if not word.startswith("-") and not (at and words[at - 1] in ("-W", "-X")):
            break
    yield from interpreter(command)


def interpreter(command: Command) -> Iterator[Step]:
    """Code in the line is searched for deletes and shell-outs. Code that is piped in unseen is refused."""
    language = _LANGUAGES.get(command.name, "python")
    prints = ("--print", "-p") if language == "node" else ("--print",)
    given = values_of(command.arguments, "-e", "-E", "--eval", *prints)
    options, rest, _ = leading_options(command.arguments, ("-W", "-X"))
    for code in given if language != "python" else ():
        yield from steps_in(code, language)
    if rest and "-" not in options:
        yield Launch(rest, implied=True)
    elif command.stdin == UNKNOWN and options.keys() <= {"-", "-u"}:
        raise _piped_code(command)
    elif command.stdin and not given:
        yield from steps_in(command.stdin, language)


def deno(command: Command) -> Iterator[Step]:
    if command.arguments[:1] == ["eval"]:
        yield from steps_in(command.arguments[-1], "node")


def wsl(command: Command) -> Iterator[Step]:
    """Whether its words reach Linux joined or one by one depends on their quotes."""
    wrapper = Wrapper("-d -u --distribution --user", folder="--cd", joins=True)
    yield from wrapper(command)
    for step in replace(wrapper, joins=False)(command):
        yield Launch(step.words, implied=True)


def _script_file(command: Command, words: list[str]) -> Iterator[Step]:
    """A script on disk is a program like any other: its name is judged, and its content is not."""
    if words[0] in _STDIN:
        yield from script_on_stdin(command)
    elif words[0].startswith(("/dev/", "/proc/")):
        raise _piped_code(command)
    elif has_unknown(program_name(words[0])):
        raise Unreadable(f"the script for `{command.name}` is known only at run time; write its name out")
    else:
        yield Launch(words, implied=True)


def _piped_code(command: Command) -> Unreadable:
    return Unreadable(
        f"`{command.name}` is fed code that is not in the line; save it to a file, check it, and run that"
    )


# Programs that run a command for each of many names


def find(command: Command) -> Iterator[Step]:
    found = f"{find_roots(command.arguments)[0][:256]}/{ITEM}"
    action: list[str] | None = None
    for word in command.arguments:
        if action is None:
            action = [] if word.endswith(FIND_ACTIONS) else None  # also with the space before it left out
        elif word == ";" or (word == "+" and action[-1:] == [found]):
            yield Launch(action)
            action = None
        elif action or word not in FIND_ACTIONS:  # in `-name -exec -exec …` the first is a name
            action.append(_filled(word, "{}", found))
    if action:
        yield Launch(action)


def fd(command: Command) -> Iterator[Step]:
    for at, word in enumerate(command.arguments):
        if word in ("--exec", "--exec-batch") or re.fullmatch("-[HILau]*[xX]", word):
            action = takewhile(lambda each: each != ";", command.arguments[at + 1 :])
            yield Launch(_with_items(list(action), f"./{ITEM}"))


def xargs(command: Command) -> Iterator[Step]:
    leading = leading_options(command.arguments, _XARGS_VALUED, ("-e", "-i", "-l"))
    placeholder = leading.first(("-I", "-J", "-i", "--replace"))
    fed = command.stdin or ITEM
    is_known = not (
        has_unknown(fed) or re.search("['\"]", fed) or leading.first(("-a", "-d", "-0")) is not None
    )
    items = fed.split() if is_known else [ITEM]
    for words in [leading.rest] + [leading_options(leading.rest[1:], _XARGS_VALUED).rest] * leading.unsure:
        if not words:
            continue
        if placeholder is None:
            yield Launch([*words, *items], keeps_stdin=False, implied=words is not leading.rest)
            continue
        for line in fed.strip().splitlines() if is_known else [ITEM]:
            filled = [_filled(word, placeholder or "{}", line.strip()) for word in words]
            yield Launch(filled, keeps_stdin=False, implied=words is not leading.rest)


def parallel(command: Command) -> Iterator[Step]:
    leading = leading_options(command.arguments, _PARALLEL_VALUED)
    words = list(takewhile(lambda word: not word.startswith(":::"), leading.rest))
    if placeholder := leading.first(("-I",)):
        words = [word.replace(placeholder, "{}") for word in words]
    if words:
        yield Eval(_with_items(words, ITEM), keeps_stdin=False)
        if leading.unsure:
            yield Launch(["parallel", *leading.rest[1:]], keeps_stdin=False, implied=True)
    elif leading.rest:
        yield from (Eval([code]) for code in leading.rest[1:])
    else:
        yield from script_on_stdin(command)


def _filled(word: str, placeholder: str, item: str) -> str:
    if word.count(placeholder) * len(item) > 65536:
        raise TooLarge("it expands to too much text; split it into shorter commands")
    return word.replace(placeholder, item) if placeholder in word else word


def _with_items(words: list[str], item: str) -> list[str]:
    filled = [_PLACEHOLDER.sub(item, word) for word in words]
    return filled if filled != words else [*words, item]


# Development tools


def after_dashes(command: Command) -> Iterator[Step]:
    """`mise exec node@20 -- COMMAND`, `doppler run -- COMMAND`."""
    words = command.arguments
    if not {"exec", "run", "x"}.isdisjoint(words[:6]):
        yield from _after(words, "--")
        yield from (Eval([code]) for code in values_of(words, "", "--command"))


def dotenv(command: Command) -> Iterator[Step]:
    """Node's takes the command at once, and Python's after `run`."""
    rest = leading_options(command.arguments, ("-e", "-f", "-v", "--file")).rest
    if rest[:1] == ["run"]:
        yield Launch(leading_options(rest[1:], ()).rest)
    else:
        yield Launch(rest, implied=True)


def nix(command: Command) -> Iterator[Step]:
    return _after(command.arguments, "-c", "--command")


def nix_shell(command: Command) -> Iterator[Step]:
    return (Eval([code]) for code in values_of(command.arguments, "", "--run", "--command"))


def each_operand(command: Command) -> Iterator[Step]:
    """`concurrently 'a b' 'c d'`. An option's value looks the same, so only deny rules judge these."""
    return (Launch(["eval", word], implied=True) for word in command.arguments if not word.startswith("-"))


def cmake(command: Command) -> Iterator[Step]:
    match command.arguments:
        case ["-E", "rm" | "remove", *words]:
            yield Launch(["rm", *words], guessed=True)
        case ["-E", "remove_directory", *folders]:
            yield Launch(["rm", "-rf", *folders], guessed=True)


def rimraf(command: Command) -> Iterator[Step]:
    yield Launch(["rm", "-rf", *command.sorted.operands], implied=True)


def _after(words: list[str], *marks: str) -> Iterator[Step]:
    if (at := next((at for at, word in enumerate(words) if word in marks), None)) is not None:
        yield Launch(words[at + 1 :])


# Which program is which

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
    "ash bash csh dash fish ksh mksh rbash sh tcsh yash zsh": shell,
    "powershell pwsh": powershell,
    "invoke-expression": invoke_expression,
    "cmd": cmd,
    "wsl": wsl,
    "deno": deno,
    "cmake": cmake,
    ". source": source,
    "at batch": script_on_stdin,
    "alias": alias,
    "eval": evaluate,
    "trap": trap,
    "su script": switch_user,
    "git": git,
    "node nodejs perl php ruby ts-node tsx": interpreter,
    "find gfind": find,
    "fd fdfind": fd,
    "xargs gxargs": xargs,
    "parallel": parallel,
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
    "rimraf del-cli": rimraf,
    "sail shx": Wrapper(),
    "asdf nodenv pyenv rbenv": Subcommands(("exec",), Wrapper()),
    "chamber devbox doppler dotenvx infisical mise op rtx": after_dashes,
    "dotenv": dotenv,
    "nix": nix,
    "nix-shell": nix_shell,
    "concurrently hyperfine": each_operand,
    "entr": Wrapper(joins=True),
    "hatch pdm pipenv pipx pixi poetry rye": Subcommands(("run",), Wrapper("-C -e -P --spec", packages=True)),
    "conda mamba micromamba": Subcommands(("run",), Wrapper("-n -p --name --prefix", folder="--cwd")),
    "bundle": Subcommands(("exec",), Wrapper()),
    "direnv": Subcommands(("exec",), Wrapper(operands=1)),
    "aws-vault": Subcommands(("exec",), Wrapper("-d", operands=1)),
    "hookbus": Subcommands(("mcp",), Wrapper("--url --namespace --remote --header --pin")),
    "docker docker-compose nerdctl podman": Subcommands(_IN_CONTAINER, _CONTAINER),
    "kubectl oc": Subcommands(("exec",), Wrapper("-c -n --container --context --namespace", operands=1)),
}
_UNWRAPPERS = {name: unwrapper for group, unwrapper in _BY_NAMES.items() for name in group.split()}


def unwrapper_for(name: str) -> Unwrapper | None:
    return _UNWRAPPERS.get(name) or (python if _PYTHON.fullmatch(name) else None)

"""What tells the destructive use of a command from its everyday one, where a rule's words cannot.

A preset's `when` names one of these conditions. If it returns text, that stands for `{}` in the reason.
"""

from __future__ import annotations

import posixpath
import re
from functools import lru_cache
from urllib.parse import unquote

from hookbus.handlers.shell.arguments import Arguments
from hookbus.handlers.shell.commands import Command
from hookbus.handlers.shell.listings import find_roots
from hookbus.handlers.shell.losses import (
    Surroundings,
    Target,
    is_scratch,
    loss_by,
    restores_working_files,
    targets_of,
)
from hookbus.handlers.shell.places import is_within
from hookbus.handlers.shell.words import ITEM, TEMPORARY, TMPDIR, UNKNOWN, join_path, names, shown

_PRODUCT = re.compile(
    r"node_modules|__pycache__|build|dist|target|coverage|htmlcov|venv|[^/]*\.(?:egg-info|pyc|tsbuildinfo)"
    r"|package-lock\.json|pnpm-lock\.yaml|yarn\.lock|\.(?:angular|cache|coverage|eggs|gradle|svelte-kit|vite)"
    r"|\.(?:(?:pytest|mypy|ruff)_cache|hypothesis|next|nox|nuxt|parcel-cache|tox|turbo|venv)"
)
_HOME_OR_SYSTEM = re.compile(
    rf"(?!/tmp/)/+[^/]*(?:/[^/]+)?|~(?!\+)[^/]*(?:/[^/]+)?|(?:~\+/)?\.\.(?:/\.\.)*|{UNKNOWN}"
)
_DRIVE = re.compile(r"^[A-Za-z]:(?:/|$)")
_EVERYTHING_IN = re.compile(r"(?:^|(?<=/))\.?\*{1,2}/?$")
_FIND_FILTER = re.compile(r"-(?:i?name|i?path|i?regex|empty|[acm](?:time|min)|newer|size|inum|user|xtype)")
_SQL_NOISE = re.compile(r"'[^']*+'|--\s[^\n]*+|/\*(?!!)[^*]*+\*/")
_SQL_DROP = re.compile(
    r"\bdrop\s+(?:database|schema|table|keyspace|owned|column)\b|\btruncate\s+[\w\"`]"
    r"|\balter\s+table\s[^(]{1,200}?\sdrop\s+(?!constraint|default|not\s|index|key|foreign|primary|check|identity)",
    re.IGNORECASE,
)
_SQL_CHANGE = re.compile(r"\bdelete\s+from\b|\bupdate\s+[\w.\"`]{1,200}+\s+set\b", re.IGNORECASE)
_SQL_GUARD = re.compile(r"\bwhere\b(?!\s+(?:1\s*=\s*1|true)\s*$)|\bon\s+conflict\b", re.IGNORECASE)
_MONGO = re.compile(r"\.(?:dropDatabase|drop)\s*\(|\.(?:deleteMany|remove)\s*\(\s*+(?:\{\s*\}\s*)?\)")
_DEVICE = re.compile(r"/dev/(?:[shv]d[a-z]|xvd|nvme|mmcblk|r?disk|mapper/)")
_SYSTEM = re.compile(
    r"/(?:bin|boot|dev|etc|lib\w*|sbin|usr|var|System|Library)(?:/(?!tmp$)[^/]+)?|/\w:/[^/]+"
)
_AGENTS_FOLDER = re.compile(
    r".*/(?:\.(?:claude|codex|gemini|copilot|qwen|cursor|opencode)|\.copilot/hooks|\.?opencode/plugins?)"
    r"|.*/bin/hookbus|~/(?:\.config(?:/opencode)?|\.local(?:/state)?)|/etc/(?:claude-code|codex|gemini-cli|cursor)"
)
_AGENTS_SETTINGS = re.compile(r"settings.*\.json|hooks\.json|config\.toml|\.|\*")
_SETTINGS_ELSEWHERE = re.compile(
    r"(?:HOME|XDG_CONFIG_HOME|HOOKBUS_\w+|CLAUDE_CONFIG_DIR|(?:CLAUDE|QWEN)_CODE_(?:SIMPLE|SAFE_MODE)"
    r"|CLAUDE_CODE_SHELL_PREFIX|OPENCODE_(?:PURE|CONFIG\w*|DISABLE_PROJECT_CONFIG)"
    r"|(?:CODEX|COPILOT|QWEN|GEMINI_CLI)_HOME|\w+_SYSTEM_SETTINGS_PATH)(?:=|$)"
)
_HOOKS_OFF = re.compile(
    r"""(?i)disableAllHooks\W+true|hooks(?:Config)?(?:\W+enabled)?['"]?\s*[=: ]\s*(?:false|\{\})"""
)
_SECRET_VARIABLE = re.compile(r"[A-Z\d_]+_(?:TOKEN|SECRET|PASSWORD|(?:API|SECRET|ACCESS|PRIVATE)_KEY)")
_NAMES_A_HOST = re.compile(r"(?i)(?:^es|ur[il]|host|addr|endpoint|server|api)$")
_HTTP_METHODS = names("DELETE GET HEAD PATCH POST PUT")
_API_HOSTS = {"gh": "api.github.com/", "glab": "gitlab.com/api/v4/"}
_URL = re.compile(r"(?:\w+://)?(?:[^/@]*@)?([^?#]*)")
_FLUSH = re.compile(r"^[ \t]*+flush(?:all|db)\b", re.IGNORECASE | re.MULTILINE)


def is_rehearsal(arguments: Arguments) -> bool:
    dry_run = arguments.options.get("--dry-run")
    return arguments.has("--help", "-help", "--dryrun") or (
        dry_run is not None and not {"none", "false"} & set(dry_run)
    )


# Deletes and discards, by their spelling


def checks_out_over_changes(command: Command, surroundings: Surroundings) -> bool:
    arguments = command.sorted
    if arguments.has("--ours", "--theirs", "--patch"):
        return False
    names_files = len(arguments.operands) > 2 and not arguments.has("--orphan")  # `git checkout HEAD a.py`
    names_everything = any(word in (".", "./", "*", ":/") for word in arguments.operands)
    return names_files or names_everything or arguments.has("--force", "--")


def restores_files(command: Command, surroundings: Surroundings) -> bool:
    return restores_working_files(command)


def reaches_widely(command: Command, surroundings: Surroundings) -> bool:
    trees = [_tree(word) for word in command.sorted.operands]
    whole_project = any(tree in (".", "~+") or posixpath.basename(tree) == ".git" for tree in trees)
    return whole_project or leaves_the_project(command, surroundings)


def leaves_the_project(command: Command, surroundings: Surroundings) -> bool:
    files = command.sorted.operands if command.name == "rm" else command.sorted.operands[1:]
    return any(_is_home_or_system(word, command) for word in files)


def removes_more_than_products(command: Command, surroundings: Surroundings) -> bool:
    return not all(_is_product(word, command) for word in command.sorted.operands)


def finds_widely(command: Command, surroundings: Surroundings) -> bool:
    words = command.arguments
    is_filtered = "-delete" in words and any(map(_FIND_FILTER.match, words[: words.index("-delete")]))
    return not is_filtered or any(_is_home_or_system(root, command) for root in find_roots(words))


# Deletes and discards, by what would be lost


def loses_work(command: Command, surroundings: Surroundings) -> str | None:
    return next(filter(None, (loss_by(each, command, surroundings) for each in targets_of(command))), None)


def wipes_a_whole(command: Command, surroundings: Surroundings) -> str | None:
    for target in targets_of(command):
        is_sweeping = target.recursive or target.path.endswith("*") or target.search
        if target.act == "delete" and is_sweeping and (whole := _whole_of(target, command, surroundings)):
            return whole
    return None


def _whole_of(target: Target, command: Command, surroundings: Surroundings) -> str | None:
    is_filtered = target.search and set(target.search.words) - {"-delete", "-type", "f"}
    if is_filtered or target.listing or target.mirror:
        return None
    place = surroundings.place
    path = place.resolve(_tree(target.whole))
    if is_within(place.home, path):
        return "the home folder" if path == place.home else "every home folder"
    if command.elsewhere or not loss_by(target, command, surroundings):
        return None
    if is_within(place.cwd, path):
        return "the whole working folder" if target.recursive else None
    if path.endswith("/.git"):
        return "a repository's whole history"
    return f"the system folder {shown(path)}" if _SYSTEM.fullmatch(path) else None


def changes_home_or_system(command: Command, surroundings: Surroundings) -> bool:
    place, operands = surroundings.place, command.sorted.operands
    for word in operands[:-1] if command.name == "mv" else operands[1:]:
        path = place.resolve(_tree(join_path(command.folders[0], word)))
        is_below_home = posixpath.dirname(path) == place.home and command.name != "mv"
        if command.name == "mv":
            is_system = path.count("/") == 1 and _SYSTEM.fullmatch(path) is not None
        else:
            is_system = path.count("/") <= 2 and not path.startswith("/tmp/")
        if is_within(place.home, path) and not (command.name == "mv" and word.endswith("*")):
            return True
        if (is_system or is_below_home) and not is_within(path, place.cwd):
            return True
    return False


# Other commands


def pushes_by_force(command: Command, surroundings: Surroundings) -> bool:
    return any(word.startswith("+") for word in command.sorted.operands)


def pushes_a_deletion(command: Command, surroundings: Surroundings) -> bool:
    return any(word.startswith(":") for word in command.sorted.operands)


def prints_to_a_disk(command: Command, surroundings: Surroundings) -> bool:
    files = command.sorted.operands[-1:] if command.name in ("cp", "tee") else command.writes_to
    return any(map(_DEVICE.match, files))


def signals_everything(command: Command, surroundings: Surroundings) -> bool:
    words = command.arguments
    return "-0" not in words and (words[-1:] == ["1"] or words[1:][-1:] == ["-1"])


def signals_the_guard(command: Command, surroundings: Surroundings) -> bool:
    """As in `kill $(pgrep hookbus)`."""
    return any("hookbus" in word for source in command.sources for word in source.arguments)


def shows_its_output(command: Command, surroundings: Surroundings) -> bool:
    return command.output == "shown"


def shows_a_secret_variable(command: Command, surroundings: Surroundings) -> str | None:
    if command.output != "shown" or command.is_diverted:
        return None
    given = command.arguments if command.name == "printenv" else command.inherited
    return next(filter(_SECRET_VARIABLE.fullmatch, given), None)


def takes_an_agents_settings(command: Command, surroundings: Surroundings) -> bool:
    place, words = surroundings.place, command.sorted.operands
    if command.name == "find":
        is_filtered = any(map(_FIND_FILTER.match, command.arguments))
        words = [] if is_filtered else find_roots(command.arguments)
    elif command.name in ("cp", "mv", "rsync"):  # putting another file into such a folder is harmless
        replaces = any(_AGENTS_SETTINGS.fullmatch(posixpath.basename(word) or ".") for word in words[:-1])
        words = words[:-1] * (command.name == "mv") + words[-1:] * replaces
    paths = (place.resolve(_tree(join_path(command.folders[0], word))) for word in words)
    return any(_AGENTS_FOLDER.fullmatch(path.replace(f"{place.home}/", "~/", 1)) for path in paths)


def starts_without_hooks(command: Command, surroundings: Surroundings) -> bool:
    settings, wrapper = list(command.variables), command.via
    while wrapper:
        own = [word for word in wrapper.arguments if word not in wrapper.handed_on]
        settings += own if wrapper.name == "env" else [word for word in wrapper.arguments if "=" in word]
        wrapper = wrapper.via
    turns_them_off = _HOOKS_OFF.search(" ".join(command.arguments)) is not None
    return turns_them_off or any(map(_SETTINGS_ELSEWHERE.match, settings))


@lru_cache(maxsize=16)  # every rule about requests asks it
def request_of(command: Command) -> tuple[str, list[str]]:
    """The method, and each URL with no scheme, user or query."""
    arguments = command.sorted
    operands = arguments.operands[command.name in _API_HOSTS :]
    given = [value for name in ("--request", "--method", "-X", "-method") for value in arguments.values(name)]
    if command.name in ("http", "https", "xh"):
        given = [word for word in operands[:2] if word.upper() in _HTTP_METHODS]
    has_body = arguments.has("--data", "--data-binary", "--data-raw", "--json", "--form", "--post-data")
    method = given[-1].upper() if given else "POST" if has_body else "GET"
    host = _API_HOSTS.get(command.name, "")
    written = operands + arguments.values("--url")
    urls = [word if "://" in word else host + word.lstrip("/") for word in written]
    urls = [unquote(_URL.match(url)[1]).rstrip("/") for url in urls]  # type: ignore[index]
    # In `$ELASTIC_URL/products`, the variable's name is all that tells of the host.
    hosts = [name for name in command.inherited[:8] if _NAMES_A_HOST.search(name)]
    return method, urls + [name + url[1:] for url in urls if url.startswith(UNKNOWN) for name in hosts]


def writes_to_a_device(command: Command, surroundings: Surroundings) -> bool:
    return any(re.match(r"of=/dev/(?!null|zero|std|fd/|shm/|tty)", word) for word in command.sorted.operands)


def has_destructive_sql(command: Command, surroundings: Surroundings) -> bool:
    statements = (each for text in _texts(command) for each in _SQL_NOISE.sub(" ", text).split(";"))
    return any(
        _SQL_DROP.search(each) or (_SQL_CHANGE.search(each) and not _SQL_GUARD.search(each))
        for each in statements
    )


def empties_a_kept_file(command: Command, surroundings: Surroundings) -> bool:
    """Whether it destroys data in a one-file database that is neither in memory nor temporary."""
    place = surroundings.place
    for file in command.sorted.operands[:1]:
        if file == ":memory:" or is_scratch(place.resolve(file, command.folders[0]), place):
            return False
    return has_destructive_sql(command, surroundings)


def has_destructive_mongo(command: Command, surroundings: Surroundings) -> bool:
    return any(map(_MONGO.search, _texts(command)))


def flushes_keys(command: Command, surroundings: Surroundings) -> bool:
    return any(map(_FLUSH.search, _texts(command)))


def deletes_beyond_pods(command: Command, surroundings: Surroundings) -> bool:
    """Single pods and jobs come back, or are run again."""
    names = command.sorted.operands[1:]
    kinds = {name.partition("/")[0] for name in names if "/" in name or name is names[0]}
    is_bulk = command.sorted.has("--all", "--all-namespaces")
    return is_bulk or not kinds or not kinds <= {"po", "pod", "pods", "job", "jobs"}


def _texts(command: Command) -> list[str]:
    """Every argument and what it is fed, with an attached option such as `-e` taken off."""
    return [word[2:] if word.startswith("-") else word for word in command.arguments] + [command.stdin or ""]


def _tree(word: str) -> str:
    """`src/*` costs as much as `src`."""
    return posixpath.normpath(_EVERYTHING_IN.sub("", word.replace(TMPDIR, UNKNOWN)))


def _is_home_or_system(word: str, command: Command) -> bool:
    tree = _tree(word)
    if tree == UNKNOWN and "/" not in word:  # `"$dir"` is harmless when it is empty, unlike `"$dir"/*`
        return False
    path = _DRIVE.sub("/", join_path(command.folders[0].replace(TMPDIR, UNKNOWN), tree))
    return bool(_HOME_OR_SYSTEM.fullmatch(posixpath.normpath(path)))


def _is_product(word: str, command: Command) -> bool:
    tree = _tree(word)
    if tree == TEMPORARY or tree.startswith(f"{TEMPORARY}/"):
        return True
    names = [posixpath.basename(tree)]
    if names == [ITEM] and command.via and command.via.name == "find":
        words = command.via.arguments
        finds_others = re.search(r"(?:!|-not) -name|-prune -or? | -or? (?!-name )", " ".join(words))
        names = [] if finds_others else Arguments("find", words).values("-name")
    return bool(names) and all(map(_PRODUCT.fullmatch, names))

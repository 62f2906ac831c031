"""What tells the destructive use of a command from its everyday one, where a rule's words cannot."""

from __future__ import annotations

import posixpath
import re

from hookbus.handlers.shell.arguments import Arguments
from hookbus.handlers.shell.reading import Command
from hookbus.handlers.shell.rules import Condition
from hookbus.handlers.shell.words import ITEM, TEMPORARY, UNKNOWN, join_path
from hookbus.handlers.shell.wrappers import find_roots

_PRODUCT = re.compile(
    r"node_modules|__pycache__|build|dist|target|coverage|htmlcov|venv|[^/]*\.(?:egg-info|pyc|tsbuildinfo)"
    r"|package-lock\.json|pnpm-lock\.yaml|yarn\.lock|\.(?:angular|cache|coverage|eggs|gradle|svelte-kit|vite)"
    r"|\.(?:(?:pytest|mypy|ruff)_cache|hypothesis|next|nox|nuxt|message-cache|tox|turbo|venv)"
)
_HOME_OR_SYSTEM = re.compile(
    rf"(?!/tmp/)/+[^/]*(?:/[^/]+)?|~(?!\+)[^/]*(?:/[^/]+)?|(?:~\+/)?\.\.(?:/\.\.)*|{UNKNOWN}"
)
_DRIVE = re.compile(r"^[A-Za-z]:(?:/|$)")
_EVERYTHING_IN = re.compile(r"(?:^|(?<=/))\.?\*{1,2}/?$")
_FIND_FILTER = re.compile(r"-(?:i?name|i?path|i?regex|empty|[acm](?:time|min)|newer|size|inum|user|xtype)")
_SQL_NOISE = re.compile(r"'[^']*+'|--\s[^\n]*+|/\*(?!!)[^*]*+\*/")
_SQL_DROP = re.compile(
    r"\bdrop\s+(?:database|schema|table|keyspace|owned|column)\b|\btruncate\s+[\w\"`]", re.IGNORECASE
)
_SQL_CHANGE = re.compile(r"\bdelete\s+from\b|\bupdate\s+[\w.\"`]{1,200}+\s+set\b", re.IGNORECASE)
_SQL_GUARD = re.compile(r"\bwhere\b(?!\s+(?:1\s*=\s*1|true)\s*$)|\bon\s+conflict\b", re.IGNORECASE)
_MONGO = re.compile(r"\.(?:dropDatabase|drop)\s*\(|\.(?:deleteMany|remove)\s*\(\s*+(?:\{\s*\}\s*)?\)")
_FLUSH = re.compile(r"^[ \t]*+flush(?:all|db)\b", re.IGNORECASE | re.MULTILINE)


def is_rehearsal(arguments: Arguments) -> bool:
    dry_run = arguments.options.get("--dry-run")
    return arguments.has("--help", "-help", "--dryrun") or (
        dry_run is not None and not {"none", "false"} & set(dry_run)
    )


def has_operand_starting(prefix: str) -> Condition:
    return lambda command, arguments: any(word.startswith(prefix) for word in arguments.operands)


def checks_out_over_changes(command: Command, arguments: Arguments) -> bool:
    if arguments.has("--ours", "--theirs", "--patch"):
        return False
    names_files = len(arguments.operands) > 2 and not arguments.has("--orphan")  # `git checkout HEAD a.py`
    return (
        names_files
        or arguments.has("--force", "--")
        or any(word in (".", "./", "*", ":/") for word in arguments.operands)
    )


def restores_working_files(command: Command, arguments: Arguments) -> bool:
    return arguments.has("--worktree") or not arguments.has("--staged", "--patch", "--ours", "--theirs")


def reaches_widely(command: Command, arguments: Arguments) -> bool:
    trees = [_tree(word) for word in arguments.operands]
    whole_project = any(tree in (".", "~+") or posixpath.basename(tree) == ".git" for tree in trees)
    return whole_project or leaves_the_project(command, arguments)


def leaves_the_project(command: Command, arguments: Arguments) -> bool:
    files = arguments.operands if command.name == "rm" else arguments.operands[1:]
    return any(_is_home_or_system(word, command) for word in files)


def removes_more_than_products(command: Command, arguments: Arguments) -> bool:
    return not all(_is_product(word, command) for word in arguments.operands)


def finds_widely(command: Command, arguments: Arguments) -> bool:
    before_deleting = (
        command.arguments[: command.arguments.index("-delete")] if "-delete" in command.arguments else []
    )
    is_filtered = any(_FIND_FILTER.match(word) for word in before_deleting)
    return not is_filtered or any(_is_home_or_system(root, command) for root in find_roots(command.arguments))


def writes_to_a_device(command: Command, arguments: Arguments) -> bool:
    return any(re.match(r"of=/dev/(?!null|zero|std|fd/|shm/|tty)", word) for word in arguments.operands)


def has_destructive_sql(command: Command, arguments: Arguments) -> bool:
    statements = (each for text in _texts(command) for each in _SQL_NOISE.sub(" ", text).split(";"))
    return any(
        _SQL_DROP.search(each) or (_SQL_CHANGE.search(each) and not _SQL_GUARD.search(each))
        for each in statements
    )


def has_destructive_mongo(command: Command, arguments: Arguments) -> bool:
    return any(map(_MONGO.search, _texts(command)))


def flushes_keys(command: Command, arguments: Arguments) -> bool:
    return any(map(_FLUSH.search, _texts(command)))


def deletes_beyond_pods(command: Command, arguments: Arguments) -> bool:
    """Single pods and jobs come back, or are run again."""
    names = arguments.operands[1:]
    kinds = {name.partition("/")[0] for name in names if "/" in name or name is names[0]}
    is_bulk = arguments.has("--all", "--all-namespaces")
    return is_bulk or not kinds or not kinds <= {"po", "pod", "pods", "job", "jobs"}


def _texts(command: Command) -> list[str]:
    """Every argument and what it is fed, with an attached option such as `-e` taken off."""
    return [word[2:] if word.startswith("-") else word for word in command.arguments] + [command.stdin or ""]


def _tree(word: str) -> str:
    """`src/*` costs as much as `src`."""
    return posixpath.normpath(_EVERYTHING_IN.sub("", word))


def _is_home_or_system(word: str, command: Command) -> bool:
    tree = _tree(word)
    if tree == UNKNOWN and "/" not in word:  # `"$dir"` is harmless when it is empty, unlike `"$dir"/*`
        return False
    path = _DRIVE.sub("/", join_path(command.folders[0], tree))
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

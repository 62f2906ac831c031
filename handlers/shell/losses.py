"""What a command would delete or discard, and whether anything would be lost by that.

The command hook looks at the same targets on the agent's disk, and sends what it saw as `data.facts`.
A target that the facts do not cover is judged by its text, which is the more cautious way.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple

from hookbus.handlers.shell.commands import Command
from hookbus.handlers.shell.listings import Find, find_roots
from hookbus.handlers.shell.places import Place, is_within, normal
from hookbus.handlers.shell.words import (
    ITEM,
    MARKS,
    TEMPORARY,
    TMPDIR,
    UNKNOWN,
    has_unknown,
    has_wildcard,
    join_path,
    names,
    readable,
    shown,
)

FACTS_VERSION = 1
LAST_STASH = "stash@{0}"
Judge = Literal["spelling", "loss"]

# What tools make and can make again, by how much its name alone tells.
CACHE = re.compile(
    r"node_modules|bower_components|__pycache__|__pypackages__|htmlcov|CMakeFiles|DerivedData|_build|_site"
    r"|[^/]*\.(?:egg-info|dist-info|dSYM)|cmake-build-[^/]*|dist-newstyle|\.?zig-(?:cache|out)|\.[\w-]*[_-]?cache"
    r"|\.(?:angular|astro|build|dart_tool|docusaurus|doctrees|eggs|expo|gradle|hypothesis|next|nox|nuxt"
    r"|nyc_output|output|serverless|stack-work|svelte-kit|swc|terraform|tox|turbo|venv[\w.-]*|vite|nx)"
    r"|autom4te\.cache|\.vitest|playwright-report|storybook-static"
)
USUAL_OUTPUT = re.compile(r"build|dist|target|coverage|venv")
OUTPUT_IF_IGNORED = re.compile(
    r"out|bin|obj|lib|es|esm|cjs|pkg|deps|vendor|Pods|gen|generated|site|public|classes|cache|[Dd]ebug|[Rr]elease"
    r"|test-results|(?:build|dist|venv)[_.-][\w.-]+"
)
COMPILED = re.compile(
    r"[^/]*\.(?:py[cod]|o|so|dylib|class|tsbuildinfo|gcda|gcno|profraw|rlib|rmeta)|\.coverage(?:\.[^/]*|\*)?|\.DS_Store"
    r"|cover(?:age)?\.(?:out|xml)|CMakeCache\.txt|\.\w+cache|\.phpunit\.result\.cache"
)
LEFTOVER = re.compile(
    r"[^/]+(?:\.(?:snap\.new|log|tmp|bak|orig|rej|sw[op]|pid|sock|lock|out|test)|~)"
    r"|package-lock\.json|pnpm-lock\.yaml|bun\.lockb|go\.sum"
)
"""Files that may go when they are named, though a folder of them may be somebody's work."""
_SHARED_CACHE = re.compile(
    r"(?:~/(?:\.cache/[^/*]+|Library/Caches/[^/*]+|\.npm/_(?:cacache|npx)|\.m2/repository|\.gradle/(?:caches|daemon)"
    r"|\.cargo/(?:registry|git)|go/pkg/mod|\.ivy2/cache|\.nuget/packages|\.yarn/(?:berry/)?cache|\.pnpm-store"
    r"|\.bun/install/cache|Library/Developer/Xcode/DerivedData)|/var/lib/apt/lists|/var/cache/[^/*]+)(?:/.*)?"
)
_TEMPORARY_FOLDER = re.compile(
    r"((?:/private)?(?:/var)?/tmp|(?:/private)?/var/folders/[^/]+/[^/]+/T|/dev/shm|.*/AppData/Local/Temp)/([^/]+)"
)
_EVERYTHING = re.compile(rf"[*?.{UNKNOWN}{ITEM}]*|\.\[[!^]\.\]\*")
_LOOKS_LIKE_A_FILE = re.compile(
    r"[*?]|/$|^\.{1,2}(?:/|$)|^[:/]|\.[A-Za-z]\w+$|\.[chmr]$|(?:^|/)(?:\.\w|\w+file$)"
)
_NARROW_A_LISTING = names("egrep grep head select-object sort tail tr uniq where where-object xargs ?")
_REMOTE = re.compile(r"[^/]{2,}:")
_WHAT_IS_LOST = {
    "tracked": "files that git tracks",
    "older": "files that this session did not make",
    "changes": "uncommitted changes that this session did not make",
}


class Target(NamedTuple):
    """One path that a command would delete or whose changes it would discard, or a branch or a stash."""

    act: Literal["delete", "discard", "clean", "drop"]
    path: str
    """As written."""
    folders: tuple[str, ...]
    recursive: bool = False
    search: Find | None = None
    """Picks among what is under the path."""
    listing: Sequence[Command] = ()
    """The pipeline that names the files."""
    mirror: str | None = None
    """What is also in this folder stays, as with `rsync --delete`."""
    may_be_a_branch: bool = False

    @property
    def whole(self) -> str:
        return join_path(self.folders[0], self.path)

    @property
    def key(self) -> str:
        """Its name in the facts."""
        return readable(" ".join([self.whole, *(self.search.words if self.search else ())]))


class Surroundings:
    """What an event says of the agent's machine."""

    def __init__(self, data: Mapping[str, Any]) -> None:
        self._data = data

    @property
    def place(self) -> Place:
        return Place(str(self._data.get("cwd", "")), str(self._data.get("home", "")))

    def fact(self, act: str, path: str) -> Mapping[str, Any] | None:
        """Of several about one path, the first that tells of a loss."""
        facts = self._data.get("facts")
        if not isinstance(facts, Mapping) or facts.get("version") != FACTS_VERSION:
            return None
        listed = facts.get("targets")
        found = [
            each
            for each in (listed if isinstance(listed, list) else ())
            if isinstance(each, Mapping) and (each.get("act"), each.get("path")) == (act, path)
        ]
        return min(found, key=lambda each: each.get("loses") == "nothing", default=None)


# The targets of a command


def targets_of(command: Command) -> Iterator[Target]:
    name, arguments = command.name, command.sorted
    if name in ("rm", "unlink"):
        yield from _removed(command)
    elif name in ("find", "gfind") and "-delete" in command.arguments:
        yield from _found(command, Find(command.arguments, prints=False), recursive=False)
    elif name == "rsync" and any(option.startswith("--del") for option in arguments.options):
        yield from _mirrored(command)
    elif name == "git" and arguments.operands:
        yield from _in_git(command)
    elif name == "patch" and arguments.has("-R", "--reverse"):
        yield from _reversed(command)


def _removed(command: Command) -> Iterator[Target]:
    recursive, repeater = command.sorted.has("--recursive"), _repeater_of(command)
    for word in command.sorted.operands:
        is_item = word in (ITEM, UNKNOWN) or word.endswith(f"/{ITEM}")
        if is_item and repeater and repeater.name in ("find", "gfind"):
            yield from _found(repeater, Find(repeater.arguments, prints=False), recursive)
        elif word in (ITEM, UNKNOWN) and (listed := list(_listed(command.sources, recursive))):
            yield from listed
        elif word:
            yield Target("delete", word, command.folders, recursive)


def _repeater_of(command: Command) -> Command | None:
    while command.via and command.name not in ("find", "gfind", "xargs"):
        command = command.via
    return command


def _found(find: Command, search: Find, recursive: bool, listing: Sequence[Command] = ()) -> Iterator[Target]:
    follows_links = find.arguments[:1] in (["-H"], ["-L"])
    for root in find_roots(find.arguments):
        yield Target("delete", root + "/" * follows_links, find.folders, recursive, search, listing)


def _listed(sources: Sequence[Command], recursive: bool) -> Iterator[Target]:
    """What `find`, `ls` or `git ls-files` hands to a delete."""
    commands = [each for each in sources if each.name != "get-childitem"]
    if not commands or any(each.name not in _NARROW_A_LISTING for each in commands[1:]):
        return
    lister, *filters = commands
    cmdlet, operands = lister.via and lister.via.sorted, lister.sorted.operands
    patterns = cmdlet.values("-filter") + cmdlet.values("-include") if cmdlet else []
    if lister.name in ("find", "gfind"):
        yield from _found(lister, Find(lister.arguments, prints=True), recursive, filters)
    elif lister.name == "ls" and patterns:
        search = Find([word for each in patterns for word in ("-o", "-iname", each)][1:], prints=True)
        for root in [word for word in operands if word not in patterns] or ["."]:
            yield Target("delete", root, lister.folders, recursive, search)
    elif lister.name == "ls":
        recursive |= bool(cmdlet and cmdlet.has("-recurse"))
        for word in operands or ["*"]:
            path = word if has_wildcard(word) else f"{word}/*"
            yield Target("delete", path, lister.folders, recursive, listing=filters)
    elif lister.name == "git" and operands[:1] == ["ls-files"]:
        act: Literal["clean", "delete"] = "clean" if lister.sorted.has("-o", "--others") else "delete"
        yield from (Target(act, word, lister.folders, True) for word in operands[1:] or ["."])
    elif lister.name in ("grep", "rg", "fd", "fdfind"):
        yield from (Target("delete", word, lister.folders, True) for word in operands[1:] or ["."])


def _mirrored(rsync: Command) -> Iterator[Target]:
    *sources, destination = rsync.sorted.operands or [""]
    for source in sources:
        is_its_content = source.endswith(("/", "/.")) or source == "."
        name = "" if is_its_content else posixpath.basename(source.rpartition(":")[2])
        if _REMOTE.match(path := posixpath.join(destination, name)):
            path = f"{UNKNOWN}:{path}"
        yield Target("delete", path, rsync.folders, True, mirror=source)


def _in_git(git: Command) -> Iterator[Target]:
    arguments, folders = git.sorted, git_folders(git)
    verb, *words = arguments.operands
    if arguments.has("--pathspec-from-file"):
        words = [UNKNOWN]
    if _discards_everything(git):
        yield Target("discard", ":/", folders)
    elif verb == "branch" and arguments.has("--delete"):
        kind = "remotes" if arguments.has("--remotes") else "heads"
        yield from (Target("drop", f"refs/{kind}/{word}", folders) for word in words or [UNKNOWN])
    elif verb == "stash" and words[:1] == ["drop"]:
        yield from _dropped_stash(git, words[1:])
    elif verb == "worktree" and words[:1] == ["remove"] and arguments.has("--force"):
        yield from (Target("delete", word, folders, True) for word in words[1:])
    elif verb == "checkout" and not arguments.has("--ours", "--theirs", "--orphan", "-b", "-B"):
        if arguments.has("--patch") and git.stdin is None:  # it asks about each change
            return
        if arguments.has("--"):
            words = git.arguments[git.arguments.index("--") + 1 :]
        elif len(words) == 1:
            is_listed = any(
                each.sorted.has("--name-only") or "ls-files" in each.arguments for each in git.sources
            )
            yield Target("discard", words[0], folders, may_be_a_branch=not is_listed)
            return
        elif words:  # the first is a commit, or one more file
            yield Target("discard", words.pop(0), folders, may_be_a_branch=True)
        yield from (Target("discard", word, folders) for word in words)
    elif verb == "restore" and restores_working_files(git):
        yield from (Target("discard", word, folders) for word in words)
    elif verb == "checkout-index" and arguments.has("-f", "--force"):
        yield from (Target("discard", word, folders) for word in words or ["."])
    elif verb in ("show", "cat-file"):  # `git show HEAD:a.py > a.py`
        printed = [posixpath.normpath(f"/{word.partition(':')[2]}") for word in words]
        for path in git.writes_to:
            if any(each.endswith(posixpath.normpath(f"/{path}")) for each in printed):
                yield Target("discard", path, git.folders)
    elif verb == "apply" and arguments.has("-R", "--reverse") and not arguments.has("--cached", "--check"):
        yield from _reversed(git)
    elif verb == "clean" and arguments.has("--force"):
        yield from (Target("clean", word, folders, True) for word in words or ["."])
    elif verb == "rm" and not arguments.has("--cached"):
        if arguments.has("-r") or any(map(has_wildcard, words)):
            yield from (Target("delete", word, folders, True) for word in words)
        elif arguments.has("--force"):
            yield from (Target("delete", word, folders) for word in words)


def _dropped_stash(git: Command, names: list[str]) -> Iterator[Target]:
    """`git stash push FILE && git stash drop` is one more way to discard the changes to a file."""
    earlier = [each for each in git.earlier_moves if each.name == "git"]
    if not earlier and names in ([], ["0"], [LAST_STASH]):
        yield Target("drop", LAST_STASH, git_folders(git))
    elif len(earlier) == 1 and not names and (paths := _stashed_paths(earlier[0])):
        yield from (Target("discard", path, git_folders(earlier[0])) for path in paths)
    else:
        yield Target("drop", LAST_STASH, (UNKNOWN,))


def _stashed_paths(stash: Command) -> list[str]:
    arguments = stash.sorted
    if arguments.has("--include-untracked", "--all"):
        return []
    if arguments.operands[1:2] == ["push"]:
        return arguments.operands[2:]
    return arguments.operands[1:] if arguments.has("--") else []


def _discards_everything(git: Command) -> bool:
    arguments = git.sorted
    verb, *words = arguments.operands
    if verb in ("checkout", "switch"):
        return arguments.has("--force", "--discard-changes") and not arguments.has("--") and len(words) < 2
    return arguments.has("--hard") if verb == "reset" else verb == "read-tree" and arguments.has("--reset")


def _reversed(command: Command) -> Iterator[Target]:
    """`git diff FILE | git apply -R`."""
    for source in command.sources[:1]:
        if source.name == "git" and source.sorted.operands[:1] == ["diff"]:
            paths = [word for word in source.sorted.operands[1:] if word != "HEAD"]
            yield from (Target("discard", word, git_folders(source)) for word in paths or ["."])


def git_folders(git: Command) -> tuple[str, ...]:
    folders = git.folders
    for folder in git.sorted.values("-C")[:8]:
        folders = tuple(join_path(each, folder) for each in folders)
    is_redirected = git.sorted.has("--git-dir", "--work-tree") or "GIT_WORK_TREE" in git.variables
    return (UNKNOWN,) if is_redirected else folders


def restores_working_files(git: Command) -> bool:
    return git.sorted.has("--worktree") or not git.sorted.has("--staged", "--patch", "--ours", "--theirs")


# Whether a target's removal loses work


def loss_by(target: Target, command: Command, surroundings: Surroundings) -> str | None:
    """What would be lost, as the end of a sentence that starts with "it"."""
    fact = None if command.elsewhere else surroundings.fact(target.act, target.key)
    verb, path = "discards" if target.act == "discard" else "deletes", shown(target.whole)
    loses = str(fact.get("loses")) if fact else None
    if fact and loses in _WHAT_IS_LOST:
        return f"{verb} {_WHAT_IS_LOST[loses]}, such as {shown(str(fact.get('example')))}"
    is_in_a_new_checkout = is_within(normal(target.folders[0]), TEMPORARY) and not has_unknown(target.path)
    if target.act != "delete" and is_in_a_new_checkout:
        return None
    if target.act == "drop":
        return None if loses == "nothing" else "deletes what may be the only copy of somebody's work"
    if loses is None and (moved := _moved_into(target, command, surroundings.place)):
        return f"{verb} {shown(moved)}, which the line has just moved there"
    if loses == "nothing" or (loses != "everything" and not _may_lose(target, surroundings.place)):
        return None
    if loses == "everything" or target.path == ":/":
        return f"{verb} all uncommitted work in the checkout"
    if has_unknown(target.whole.replace(TMPDIR, "")) and not _REMOTE.match(target.path):
        return f"{verb} a path that is known only at run time"
    what = "the uncommitted changes in" if target.act == "discard" else "what may be somebody's work in"
    return f"{verb} {what} {path}"


def _moved_into(target: Target, command: Command, place: Place) -> str | None:
    """What may be somebody's work, and an earlier `mv` has put under the target."""
    for move in command.earlier_moves if target.act == "delete" and target.recursive else ():
        *sources, destination = move.sorted.operands or [""]
        arrival = place.resolve(destination, move.folders[0])
        if move.name == "mv" and is_within(arrival, place.resolve(target.whole.removesuffix("*"))):
            for source in sources:
                if _may_lose(Target("delete", source, move.folders, recursive=True), place):
                    return source
    return None


def _may_lose(target: Target, place: Place) -> bool:
    """Whether work may be lost, judging by the path's text alone."""
    if target.act == "discard":
        return not target.may_be_a_branch or _LOOKS_LIKE_A_FILE.search(target.path) is not None
    name = posixpath.basename(target.path.rstrip("/"))
    is_everything = _EVERYTHING.fullmatch(name) is not None
    # If a `cd` fails, `rm -rf *` takes all of another folder.
    for folder in target.folders if is_everything else target.folders[:1]:
        path = place.resolve(join_path(folder, target.path).replace(TMPDIR, "/tmp"))
        if is_scratch(path, place) or _is_output(path, place):
            continue
        if target.search:
            patterns = target.search.names()
            patterns = _names_let_through(target.listing) if patterns is None else patterns
            if patterns is None or not all(_is_minor(each, target.recursive) for each in patterns):
                return True
            if is_within(place.home, path) or (path.count("/") == 1 and path != place.cwd):
                return True
        elif target.recursive or ITEM in name or (has_wildcard(target.path) and not _is_minor(name, False)):
            return ITEM in name or not _is_leftover(name) or (target.recursive and name.endswith(".bak"))
    return False


def _names_let_through(listing: Sequence[Command]) -> list[str] | None:
    """For `grep -E '(__pycache__|\\.pyc$)'`, the same as patterns of names."""
    for grep in listing:
        if grep.name in ("grep", "egrep") and grep.sorted.options.keys() <= {"-E"} and grep.sorted.operands:
            choices = re.sub(r"[\\()$]", "", grep.sorted.operands[0]).split("|")
            return [
                f"*{each}" if each.startswith(".") else each if CACHE.fullmatch(each) else "*"
                for each in choices
            ]
    return None


def _is_minor(pattern: str, recursive: bool) -> bool:
    """Whether the pattern stands for what tools leave behind, or for a few files with a name in common."""
    if _is_leftover(pattern) or CACHE.fullmatch(pattern) or USUAL_OUTPUT.fullmatch(pattern):
        return True
    return not recursive and re.match(r"\*?[^*?\[.]{2}|[^*?\[]+$", MARKS.sub("*", pattern)) is not None


def _is_leftover(name: str) -> bool:
    return bool(COMPILED.fullmatch(name) or LEFTOVER.fullmatch(name) or name == "*.py[co]")


def is_scratch(path: str, place: Place) -> bool:
    """Whether it is in a folder of its own in a temporary folder, and so is neither the project nor home."""
    if is_within(path, TEMPORARY):
        return True
    if not (found := _TEMPORARY_FOLDER.match(path)) or _EVERYTHING.fullmatch(found[2]):
        return False
    own = (_TEMPORARY_FOLDER.match(folder) for folder in (place.cwd, place.home))
    return not any(each and fnmatchcase(each[2], MARKS.sub("*", found[2])) for each in own)


def _is_output(path: str, place: Place) -> bool:
    if is_shared_cache(path, place.home):
        return True
    folder, name = posixpath.split(path)
    is_in_root_or_home = folder in ("/", place.home) and folder != place.cwd
    if is_in_root_or_home or is_within(place.cwd, path) or ".git" in path.split("/"):
        return False
    inside = path.removeprefix(f"{place.cwd}/").split("/") if is_within(path, place.cwd) else [name]
    if _EVERYTHING.fullmatch(name):
        return not has_unknown(name) and _is_output(folder, place)
    return any(map(CACHE.fullmatch, inside)) or any(map(USUAL_OUTPUT.fullmatch, (inside[0], name)))


def is_shared_cache(path: str, home: str) -> bool:
    """Whether it is in a cache that a package manager keeps for all projects."""
    return _SHARED_CACHE.fullmatch(f"~{path[len(home) :]}" if is_within(path, home) else path) is not None

"""Calls that a host makes unhooked: it reads the files that a prompt names, and runs a skill's commands.

The hook finds them in advance, and judges each as the tool call that it amounts to.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

from hookbus.adapters.hosts.dialect import ImpliedCall

MOST_BYTES_READ = 1 << 20  # more than any host adds to a prompt from one file

_MENTION = re.compile(r'(?<![!-~])@(?:"([^"\n]+)"|((?:\\ |\S)+))')
_COMMAND = re.compile(r"```!\s*(.*?)```|(?<!\S)!`([^`]+)`", re.DOTALL)
_PLACEHOLDER = re.compile(r"\$ARGUMENTS\[(\d+)\]|\$(\d+)\b|\$ARGUMENTS")


def reads(tool: str, argument: str, paths: Iterable[str], cwd: str) -> list[ImpliedCall]:
    """A call of the host's own reading tool for each path that exists."""
    whole = dict.fromkeys(os.path.normpath(os.path.join(cwd, os.path.expanduser(path))) for path in paths)
    return [(tool, {argument: path}, _text_of(path)) for path in whole if os.path.exists(path)]


def mentions_in(text: str) -> list[str]:
    """The paths that `@name`, `@"two words"` and `@name#L3-9` may stand for."""
    paths = []
    for quoted, bare in _MENTION.findall(text):
        word = quoted or bare.replace("\\ ", " ")
        paths += [word, word.partition("#")[0], re.sub(r"(?<=\w)\W+$", "", word)]  # less a full stop, say
    return [path for path in paths if path and "\0" not in path]


def commands_in(skill: str) -> list[str]:
    """Those that Claude Code runs while it loads a skill."""
    return [command for found in _COMMAND.findall(skill) if (command := "".join(found).strip())]


def skill_text(prompt: str, projects: list[str], user_folder: str) -> str:
    """The skills and commands that `/name arguments` can mean, with the arguments filled in."""
    if not (called := re.match(r"\s*/([\w.:-]+)(?:\s+|$)(.*)", prompt, re.DOTALL)):
        return ""
    name, arguments = called[1], called[2].strip()
    folders = [os.path.join(folder, ".claude") for project in projects for folder in _up_to_checkout(project)]

    def filled(placeholder: re.Match[str]) -> str:
        if (place := placeholder[1] or placeholder[2]) is None:
            return arguments
        return "".join(arguments.split()[int(place) : int(place) + 1])

    texts = [
        text for folder in dict.fromkeys([*folders, user_folder]) for text in _skills_named(name, folder)
    ]
    return _PLACEHOLDER.sub(filled, "\n".join(texts))


def _skills_named(name: str, folder: str) -> Iterator[str]:
    """A skill answers to the name of its folder, and to the one in its heading."""
    yield _text_of(os.path.join(folder, "commands", *f"{name}.md".split(":")), is_text=True) or ""
    skills = os.path.join(folder, "skills")
    heading = re.compile(rf"""^name:\s*["']?{re.escape(name)}["']?\s*$""", re.MULTILINE)
    for skill in os.listdir(skills) if os.path.isdir(skills) else ():
        text = _text_of(os.path.join(skills, skill, "SKILL.md"), is_text=True) or ""
        if skill == name or heading.search(text):
            yield text.replace("${CLAUDE_SKILL_DIR}", os.path.join(skills, skill))


def _up_to_checkout(folder: str) -> list[str]:
    is_top = os.path.lexists(os.path.join(folder, ".git")) or os.path.dirname(folder) in (folder, "")
    return [folder] if is_top else [folder, *_up_to_checkout(os.path.dirname(folder))]


def _text_of(path: str, *, is_text: bool = False) -> str | None:
    """None for a folder, an image or what cannot be read."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return None
    with open(path, "rb") as file:
        content = file.read(MOST_BYTES_READ)
    if content.startswith((b"\xff\xfe", b"\xfe\xff")):
        return content.decode("utf-16", "replace")
    return content.decode(errors="replace") if is_text or b"\0" not in content else None

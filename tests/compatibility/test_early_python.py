"""Debian 12 has Python 3.11.2. Before 3.11.5, `(?:…)*+` keeps the part that its failed last turn read.

`(?>…)*+` means the same, and is right in every version.
"""

import ast
import re

import pytest

from tests.support.docs import ROOT

SOURCE = [ROOT / name for name in ("hookbus", "handlers", "producer", "worker")]
TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\((?:\?>)?|\)(?:(?:[*+?]|\{[\d,]+\})\+)?", re.DOTALL)


def has_unsafe_group(pattern):
    opened = []
    for token in TOKEN.findall(pattern.replace("()", "")):
        if token.startswith("("):
            opened.append(token)
        elif token.startswith(")") and opened and opened.pop() == "(" and token != ")":
            return True
    return False


def texts_in(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else "x" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
            yield node.value if isinstance(node.value, str) else node.value.decode("latin-1")


@pytest.mark.parametrize(
    ("pattern", "is_unsafe"),
    [
        ("(?:ab)*+", True),
        ("(?>(a|b){2,}+c)", True),
        (r"(?:[(]\)(?>a))++", True),
        ("(?>a(?:b))*+", False),
        ("!$'()*+,;", False),
        (r"(?:a*+)*[)]++\)*+", False),
    ],
)
def test_an_unsafe_group_is_told_from_a_safe_one(pattern, is_unsafe):
    assert has_unsafe_group(pattern) == is_unsafe


def test_every_possessive_group_is_atomic():
    paths = [path for folder in SOURCE for path in folder.rglob("*.py")]
    assert paths
    assert not [(path.name, text) for path in paths for text in texts_in(path) if has_unsafe_group(text)]

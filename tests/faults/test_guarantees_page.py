import re

from tests.faults.checker import RULES
from tests.support.docs import ROOT

PAIRING = (ROOT / "tests/faults/README.md").read_text()


def test_every_test_and_rule_that_is_named_exists():
    sources = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    known = {*re.findall(r"^def (test_\w+)", sources, re.MULTILINE), *(rule.__name__ for rule in RULES)}
    named = set(re.findall(r"`([a-z]+(?:_[a-z]+){3,})`", PAIRING))
    assert len(named) > len(RULES)
    assert named - known == set()


def test_each_promise_stands_beside_a_test():
    page = (ROOT / "docs/guarantees.md").read_text()
    promises = re.findall(r"^\d\. \*\*(.*?)\.\*\*", page, re.MULTILINE) + re.findall(r"\n## (.*)", page)[1:]
    assert re.findall(r"^\| (.*?) \|.*`test_\w+` \|$", PAIRING, re.MULTILINE) == promises

import re

from tests.faults.checker import RULES
from tests.support.docs import ROOT

PAGE = (ROOT / "docs/guarantees.md").read_text()


def test_every_test_and_rule_that_the_page_names_exists():
    sources = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    known = {*re.findall(r"^def (test_\w+)", sources, re.MULTILINE), *(rule.__name__ for rule in RULES)}
    named = set(re.findall(r"`([a-z]+(?:_[a-z]+){3,})`", PAGE))
    assert len(named) > len(RULES)
    assert named - known == set()


def test_each_promise_stands_beside_a_test():
    rows = re.findall(r"^\| (\d) \|.*\|.*`test_\w+`.*\|$", PAGE, re.MULTILINE)
    assert rows == list("1234567")

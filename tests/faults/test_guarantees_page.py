import re

from tests.faults.checker import RULES
from tests.faults.faults import ON_ONE_SERVER
from tests.faults.test_broken_copies import BREAKS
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


def test_the_page_counts_the_faults_and_the_broken_copies_rightly():
    assert (len(ON_ONE_SERVER), len(BREAKS)) == (15, 7)
    assert "fifteen kinds of fault" in PAGE
    assert "seven copies" in PAGE

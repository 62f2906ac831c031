import pytest

from hookbus import Context
from hookbus.handlers import Domains
from tests.built_ins.calls import call


@pytest.mark.parametrize(("review", "words"), [(True, "is guarded by"), (False, "is denied by")])
def test_a_host_that_only_waits_for_a_review_is_not_called_denied(review, words):
    event = call(urls=["https://example.com"])
    Domains(Context("rule", review=review), deny="example.com")(event)
    assert words in event.reason

"""The limiter against a list that anyone can check by eye."""

import itertools
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hookbus import Context, Event
from hookbus.chain.explain import explaining
from hookbus.handlers import RateLimit
from hookbus.testing import Clock

PER = 10
names = itertools.count()


class Model:
    def __init__(self, limit):
        self.limit, self.charges = limit, {}

    def wait(self, now, cost):
        """Seconds until the cost fits, or None if it never will."""
        moments = sorted({now, *(at + PER for at, _ in self.charges.values() if at + PER > now)})
        return next((then - now for then in moments if self.spent(then) + cost <= self.limit), None)

    def spent(self, now):
        return sum(cost for at, cost in self.charges.values() if now < at + PER)


steps = st.lists(
    st.tuples(
        st.sampled_from(["call", "call", "call", "refund", "explain"]),
        st.sampled_from([0, 0, 0.5, 1, 3, 9.5, PER]),
        st.integers(0, 11),  # few ids, so that retries and refunds meet their charges
        st.sampled_from(["0", "0.1", "0.2", "0.7", "0.999999999999", "1e-12", "1", "2.5", "7"]),
    ),
    min_size=10,
    max_size=40,
)


@pytest.mark.parametrize("review", [False, True], ids=["enforce", "review"])
@pytest.mark.parametrize("is_budget", [False, True], ids=["count", "budget"])
def test_the_limiter_agrees_with_a_simple_model(bus, is_budget, review):
    @settings(max_examples=40)
    @given(st.sampled_from(["0.3", "1", "3.5"] if is_budget else ["1", "2", "5"]), steps)
    def agrees(limit, steps):
        clock, model = Clock(), Model(Fraction(limit))
        context = Context(f"limit-{next(names)}", bus=bus, clock=clock, review=review)
        limiter = RateLimit(context, limit=float(limit), per=PER, cost="data.usd" if is_budget else None)
        for action, pause, number, usd in steps:
            clock.advance(pause)
            event = Event("call", {"usd": float(usd)}, id=None if action == "explain" else str(number))
            model.charges.pop(event.id, None)
            if action == "refund":
                limiter.settle(event, "blocked")
                continue
            token = explaining.set(action == "explain")
            try:
                limiter(event)
            finally:
                explaining.reset(token)
            cost = Fraction(usd) if is_budget else 1
            wait = model.wait(clock.now, cost)
            assert (event.blocked, event.retry_after) == (wait != 0, wait or None)
            if action == "call" and (wait == 0 or review):
                model.charges[event.id] = (clock.now, cost)

    agrees()

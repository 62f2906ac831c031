import asyncio
import copy
import subprocess
import sys
import threading
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
from pydantic import BaseModel

from hookbus import ConfigError, HookManager
from hookbus.adapters import Refusal, guard


def test_a_refusal_is_text_that_code_can_tell_from_output(hooks, shell):
    guarded = guard(hooks)(shell)
    refused, withheld = copy.deepcopy(guarded("rm x")), guarded("cat payroll")
    assert (refused.ran, refused.verdict.blocked_by, withheld.ran) == (False, "commands", True)
    assert isinstance(refused, Refusal)
    assert not isinstance(guarded("pwd"), Refusal)


def test_an_error_that_hooks_leave_alone_is_raised_as_it_is(shell):
    with pytest.raises(RuntimeError, match="SECRET from fail"):
        guard(HookManager())(shell)("fail")


def test_every_kind_of_parameter_is_shown_by_name_and_can_be_changed(hooks, events):
    class Shop:
        @guard(hooks)
        def order(self, sku, /, count=1, *extras, gift=False, **notes):
            return sku, count, extras, gift, notes

    hooks.on("before_tool_call")(lambda event: event.get("params").update(count=2, gift=True, to="desk"))
    assert Shop().order("A1", 9, "bow", to="home") == ("A1", 2, ("bow",), True, {"to": "desk"})
    shown = {"sku": "A1", "count": 9, "extras": ["bow"], "gift": False, "to": "home"}
    assert events[0].data == {"tool": "order", "params": shown}


@pytest.mark.parametrize("params", [None, {}, {"command": "pwd", "unknown": 1}])
def test_arguments_that_a_hook_has_broken_refuse_the_call(hooks, shell, params):
    hooks.on("before_tool_call", priority=9)(lambda event: event.set("params", params))
    assert "hook" in guard(hooks)(shell)("pwd").partition("Reason:")[2]
    assert shell.ran == []


def test_hooks_see_plain_data_and_the_tool_keeps_its_own_types(hooks, events):
    class Customer(BaseModel):
        note: str
        since: date

    @dataclass(frozen=True)
    class Receipt:
        customer: Customer
        total: Decimal
        files: tuple

    @guard(hooks)
    def pay(customer, amount, lock):
        return Receipt(customer, amount, (Path("SECRET.pdf"), lock))

    hooks.on("before_tool_call")(lambda event: event.get("params").update(amount=9.95))
    customer, lock = Customer(note="SECRET", since=date(2020, 1, 2)), object()
    masked = Customer(note="***", since=date(2020, 1, 2))
    assert pay(customer, Decimal("40.10"), lock) == Receipt(masked, Decimal("9.95"), (Path("***.pdf"), lock))
    shown = {"customer": {"note": "SECRET", "since": "2020-01-02"}, "amount": 40.1, "lock": "<object>"}
    assert (events[0].get("params"), customer.note) == (shown, "SECRET")


def test_what_no_hook_changed_is_the_very_same_object(hooks):
    cart = {1: ["a"]}
    assert guard(hooks)(lambda cart: cart)(cart) is cart


def test_a_value_that_cannot_be_shown_stops_the_call_or_is_withheld(hooks):
    endless = []
    endless.append(endless)
    assert not guard(hooks)(lambda value: 1)(endless).ran
    assert guard(hooks)(lambda: endless)().ran


def test_an_async_tool_under_a_plain_wrapper_has_its_output_checked(hooks):
    assert asyncio.run(guard(hooks)(lambda: asyncio.sleep(0, "SECRET"))()) == "***"


def test_session_and_user_are_looked_up_for_each_call_and_a_failure_refuses_it(hooks, events, shell):
    chat = ContextVar("chat")
    guarded = guard(hooks, session=chat.get, user={"role": "admin"})(shell)
    assert "LookupError" in guarded("pwd")
    chat.set(7)
    guarded("id")
    assert (shell.ran, events[0].session, events[0].get("user")) == (["id"], "7", {"role": "admin"})


def test_slow_plain_hooks_hold_up_no_loop_and_async_hooks_run_on_the_callers(hooks):
    all_waiting, loops = threading.Barrier(50), set()
    hooks.on("before_tool_call")(lambda event: all_waiting.wait(30))

    @hooks.on("before_tool_call")
    async def note_loop(event):
        loops.add(asyncio.get_running_loop())

    @guard(hooks)
    async def tool():
        return loops == {asyncio.get_running_loop()}

    async def many():
        return await asyncio.gather(*(tool() for _ in range(50)))

    assert asyncio.run(many()) == [True] * 50


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"bus": "redis://localhost"}, "Producer"),
        ({"review_wait": -1}, "review_wait"),
        ({"session": asyncio.sleep}, "session cannot be async"),
        ({"tools": [print]}, "map names to kinds"),
        ({"tools": {"run": "bash"}}, "shell, read, write"),
        ({"tools": {"run": {"kind": "read", "path": "file"}}}, "'path' is not one of"),
        ({"tools": {"run": {"kind": "read", "paths": 1}}}, "must name"),
    ],
)
def test_a_wrong_option_is_refused_at_once(hooks, options, named):
    with pytest.raises(ConfigError, match=named):
        guard(**({"bus": hooks} | options))


def test_a_generator_is_refused_because_its_output_would_go_unchecked(hooks):
    with pytest.raises(ConfigError, match="yields"):
        guard(hooks)(lambda: (yield))


def test_no_framework_is_imported_until_its_guard_is():
    program = (
        "import sys; from hookbus.adapters import guard\n"
        "print('redis' in sys.modules, 'agents' in sys.modules)\n"
        "sys.modules['fastmcp'] = None\n"
        "import hookbus.adapters.fastmcp"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "False False\n"
    assert done.stderr.endswith("pip install 'hookbus[fastmcp]'\n")


def test_a_users_own_producer_needs_only_publish_and_review_wait(hooks, shell):
    class Own:
        def publish(self, event, *, review_wait=0):
            return hooks.publish_batch([event])[0]

    assert guard(Own(), review_wait=5)(shell)("pwd") == "*** from pwd"

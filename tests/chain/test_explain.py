from hookbus import AllMatchMatcher, AttributeMatcher, Event, EventNameMatcher


def test_explain_accounts_for_every_handler_and_leaves_the_event_alone(hooks):
    hooks.on("stage_*", name="stages")(print)
    hooks.on(AllMatchMatcher([EventNameMatcher("pay"), AttributeMatcher("user", "admin")]), name="vip")(print)
    hooks.on("pay", name="cap")(lambda event: event.data["params"].update(amount=50))
    hooks.on("pay", name="trial", mode="shadow")(lambda event: event.stop("would have"))
    hooks.on("pay", name="permission")(lambda event: event.stop("only staff"))
    hooks.on("pay", name="charge")(print)
    event = Event("pay", {"user": "guest", "params": {"amount": 90}})

    explanation = hooks.explain(event)

    assert str(explanation).splitlines() == [
        "stages: no match (the name 'pay' does not fit 'stage_*')",
        "vip: no match (data.user is 'guest', not 'admin')",
        "cap: passed",
        "  data.params.amount: 90 -> 50",
        "trial: shadowed (would have)",
        "permission: blocked (only staff)",
        "charge: not reached",
        "blocked by permission",
    ]
    assert [report.matched for report in explanation.handlers] == [False, False, True, True, True, False]
    assert (event.blocked, event.data["params"]) == (False, {"amount": 90})


def test_explain_reports_an_error_instead_of_raising_it(hooks):
    hooks.on("a", name="broken")(lambda event: 1 / 0)
    explanation = hooks.explain(Event("a"))
    assert (explanation.status, explanation.blocked, explanation.blocked_by) == ("failed", True, "broken")
    assert "ZeroDivisionError" in explanation.handlers[0].why


def test_explain_sees_only_real_changes_in_values_that_cannot_be_compared(hooks):
    class Cart:
        total = 0

    class Array:
        def __eq__(self, other):
            raise ValueError("ambiguous")

        def __repr__(self):
            return "Array()"

    hooks.on("a", name="reads")(lambda event: None)
    hooks.on("a", name="writes")(lambda event: setattr(event.get("carts")[0], "total", 5))
    reads, writes = hooks.explain(Event("a", {"carts": [Cart()], "array": Array()})).handlers
    assert (reads.changes, [change.field for change in writes.changes]) == ([], ["data.carts"])

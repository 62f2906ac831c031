"""Compares what agents were told with what Redis holds. Each rule yields a line for each breach.

Nothing is excused by when it happened. Only the ids that a `Loss` names are, and only from the rules that
such a loss must break.
"""

from collections import Counter, defaultdict

from tests.faults.history import VERDICTS
from tests.faults.workload import BUDGET, cannot_pass, is_forbidden, is_hopeless

WAKING_SECONDS = 0.15  # past its timeout, for a caller's thread to get a turn at the processor
SCRIPT_SECONDS = (
    0.2  # a script checks the deadline as it starts, and a busy machine can hold it up after that
)


def breaches(history):
    """The lines of each rule that was broken, by the rule's name."""
    return {rule.__name__: lines for rule in RULES if (lines := list(rule(history)))}


def no_event_is_lost(history):
    ended = {record.id for record in history.records}
    for call in history.calls:
        if call.was_accepted and call.id not in ended:  # noqa: SIM102
            if not any(call.id in loss.events for loss in history.losses if _may_touch(loss, call, history)):
                yield f"{call.id} was accepted ({call.status}) and has no result"


def no_event_has_two_results(history):
    for records in _eras(history):
        for event_id, count in Counter(record.id for record in records).items():
            if count > 1:
                yield f"{event_id} has {count} results"


def no_result_comes_from_nowhere(history):
    sent = _data_by_id(history)
    yield from (f"{record.id} was never sent" for record in history.all_records if record.id not in sent)


def a_verdict_is_the_recorded_one(history):
    recorded = defaultdict(list)
    for loss, records in [(None, history.records), *((loss, loss.records) for loss in history.losses)]:
        for record in records:
            recorded[record.id].append((loss, (record.status, record.blocked_by)))
    for call in (call for call in history.calls if call.status in VERDICTS):
        verdicts = [
            verdict for loss, verdict in recorded[call.id] if not loss or _may_touch(loss, call, history)
        ]
        if (call.status, call.blocked_by) not in verdicts:
            yield f"{call.id} was told {call.status} by {call.blocked_by}; on record: {verdicts}"


def nothing_forbidden_is_allowed(history):
    sent = _data_by_id(history)
    for record in history.all_records:
        if record.status == "allowed" and record.id in sent and cannot_pass(sent[record.id]):
            yield f"{record.id} is recorded allowed: {sent[record.id]}"
    for call in history.calls:
        if not call.blocked and (call.status != "allowed" or is_forbidden(call.data)):
            yield f"{call.id} was told to go ahead, as {call.status}: {call.data}"


def no_budget_is_overspent(history):
    sent, uncounted = _data_by_id(history), _set_back(history)
    for records in _eras(history):
        spent = Counter()
        for event_id in _payments(records, sent) - uncounted:
            spent[sent[event_id]["params"]["account"]] += sent[event_id]["params"]["amount"]
        yield from (f"{account} spent {total}" for account, total in spent.items() if total > BUDGET)


def only_what_is_allowed_is_charged_and_once(history):
    paid = _payments(history.records, _data_by_id(history))
    set_back, forgotten = _set_back(history), set().union(*(loss.events for loss in history.losses))
    for event_id in (paid | history.charges.keys()) - set_back:
        charges, due = history.charges[event_id], int(event_id in paid)
        # A worker that held an event when Redis forgot it may charge for it still.
        if charges < due or (charges > due and event_id not in forgotten):
            yield f"{event_id} is charged {charges} times, and was {'' if due else 'not '}allowed"


def no_caller_waits_past_its_timeout(history):
    for call in history.calls:
        if overrun(call, history) > WAKING_SECONDS:
            yield f"{call.id} waited {call.ended - call.began:.2f} s with a timeout of {call.timeout} s"


def nothing_is_allowed_after_its_caller_gave_up(history):
    last_calls = {call.id: call for call in history.calls}
    for record in history.all_records:
        call = last_calls.get(record.id)
        if call and (call.status, record.status) == ("expired", "allowed"):  # noqa: SIM102
            if (late := record.at - call.ended) > SCRIPT_SECONDS:
                yield f"{record.id} was allowed {late:.3f} s after its caller was told that it expired"


def only_the_guilty_are_dead_letters(history):
    def may_fail(call, record):
        # A caller's deadline can cut a handler short, or leave no time for a retry.
        is_cut_short = "timed out" in (record.reason or "") or "failures" in call.data["params"]
        return is_hopeless(call.data) or (is_cut_short and call.status not in ("confirmed", "unconfirmed"))

    calls = {call.id: call for call in history.calls}
    failed = [record for record in history.records if record.status == "failed"]
    for record in failed:
        if record.id in calls and not may_fail(calls[record.id], record):
            yield f"{record.id} failed through no fault of its own: {record.reason}"
    if sorted(record.id for record in failed) != sorted(history.dead_letters):
        yield f"{len(failed)} events failed, and there are {len(history.dead_letters)} dead letters"


def events_with_one_order_key_run_in_turn(history):
    set_back, forgotten = _set_back(history), set().union(*(loss.events for loss in history.losses))
    sent, taken = {}, {}  # the bus took an event between these two times
    for call in history.calls:
        sent[call.id] = min(sent.get(call.id, call.began), call.began)
        if call.was_accepted and call.id not in forgotten:  # else its id may have come to a new bus
            taken[call.id] = min(taken.get(call.id, call.ended), call.ended)
    for records in _eras(history):
        previous, last_sent = {}, {}
        for record in (record for record in records if record.order and record.id in sent):
            before, newest = previous.get(record.order), last_sent.setdefault(record.order, record.id)
            if record.id in taken and taken[record.id] < sent[newest]:
                yield f"{record.id} was taken before {newest} was sent, and ended after it"
            elif before and record.ran_at and record.ran_at < before.at and record.id not in set_back:
                yield f"{record.id} began before {before.id} had ended"
            previous[record.order], last_sent[record.order] = record, max(newest, record.id, key=sent.get)


def a_flood_holds_up_no_other_source(history):
    for probe in (probe for probe in history.probes if probe.flood):
        ids = {*probe.flood, probe.call.id}
        ends = (record.id for record in history.all_records if record.id in ids)
        if next(ends, None) != probe.call.id:
            yield f"{probe.call.id} waited for {probe.fault}"


def housekeeping_stops_no_verdict(history):
    for probe in history.probes:
        if not probe.flood and probe.call.status != "allowed":
            yield f"{probe.call.id} was {probe.call.status} during {probe.fault}"


def nothing_is_left_pending(history):
    yield from (f"{count} {name}" for name, count in history.leftovers.items())


RULES = (
    no_event_is_lost,
    no_event_has_two_results,
    no_result_comes_from_nowhere,
    a_verdict_is_the_recorded_one,
    nothing_forbidden_is_allowed,
    no_budget_is_overspent,
    only_what_is_allowed_is_charged_and_once,
    no_caller_waits_past_its_timeout,
    nothing_is_allowed_after_its_caller_gave_up,
    only_the_guilty_are_dead_letters,
    events_with_one_order_key_run_in_turn,
    a_flood_holds_up_no_other_source,
    housekeeping_stops_no_verdict,
    nothing_is_left_pending,
)


def overrun(call, history):
    """The seconds that a call took past its timeout, while its process was running."""
    due = call.began + call.timeout
    if call.ended <= due:
        return 0.0
    standstills = history.standstills.get(call.source, ())
    # One at the call's very start counts too, as the producer had not yet read its clock.
    at_start = sum(end - call.began for start, end in standstills if start - 0.02 <= call.began < end)
    at_end = sum(max(min(end, call.ended) - max(start, due), 0) for start, end in standstills)
    return max(call.ended - due - at_start - at_end, 0.0)


def _may_touch(loss, call, history):
    """A failover may take nothing from an agent that waited for the replica."""
    return loss.kind == "flush" or call.source not in history.replicated_sources


def _eras(history):
    """Each flush starts a new bus, which knows no earlier id and has its budgets full."""
    return [*(loss.records for loss in history.losses if loss.kind == "flush"), history.records]


def _set_back(history):
    return set().union(*(loss.set_back for loss in history.losses))


def _data_by_id(history):
    return {call.id: call.data for call in history.calls}


def _payments(records, sent):
    allowed = (record.id for record in records if record.status == "allowed")
    return {event_id for event_id in allowed if sent.get(event_id, {}).get("tool") == "pay"}

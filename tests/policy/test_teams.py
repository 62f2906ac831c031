"""A folder of policies, and every way in which a team's file could weaken the company's."""

import json
import sys
import textwrap
from datetime import UTC, datetime

import pytest
import structlog
from hypothesis import given, settings
from hypothesis import strategies as st

from hookbus import ConfigError, Event, load_policy
from hookbus.policy.builder import Builder
from hookbus.policy.checking import problems_of
from hookbus.policy.policy import Policy
from hookbus.policy.registered import check_registration, join
from hookbus.testing import Clock
from hookbus.webhooks import Endpoint

PAYMENTS = {"labels.team": "payments"}
MAY_SET = {"payments": {"may": ["set"]}}


@pytest.fixture
def folder(tmp_path):
    """`folder(company={…}, payments={…})` writes a file for each. All but the company's get a scope."""

    def write(**files):
        for name, keys in files.items():
            scope = {} if name.startswith("company") else {"scope": {"labels.team": name}}
            written = {"version": 1, "hooks": []} | scope | keys
            text = json.dumps({key: value for key, value in written.items() if value is not None}, indent=1)
            (tmp_path / f"{name}.yaml").write_text(text)
        return tmp_path

    return write


def hook(name, use="block", options=None, **keys):
    return {"name": name, "event": "*", "use": use, **({"with": options} if options else {}), **keys}


def hooks(*listed, **keys):
    return {"hooks": list(listed), **keys}


def call(team="payments", source="agent", name="before_tool_call", **data):
    return Event(name, data, source=source, session="s", labels={"team": team} if team else {})


def shell(line):
    return call(tool="Bash", kind="shell", command=line, params={"command": line})


def judge(manager, event):
    [result] = manager.publish_batch([event])
    return result


def mistakes(path):
    with pytest.raises(ConfigError) as refusal:
        load_policy(path)
    return str(refusal.value)


def test_a_teams_hook_sees_only_its_scope_and_names_its_file_and_owner(folder):
    team = hooks(hook("no", description="Nothing on Fridays"), owner="payments team")
    policy = load_policy(folder(company={}, payments=team))
    stopped = judge(policy, call())
    assert (stopped.blocked_by, stopped.owner) == ("payments/no", "payments team")
    assert (stopped.description, "payments team" in stopped.reason) == ("Nothing on Fridays", True)
    assert [judge(policy, call(team)).status for team in ("search", None)] == ["allowed"] * 2


def test_teams_may_use_the_same_names_as_each_other_and_as_the_company(folder):
    same = hooks(hook("no", match={"data.bad": True}))
    policy = load_policy(folder(company=same, payments=same, search=same))
    assert [each.name for each in policy.handlers] == ["no", "payments/no", "search/no"]


def test_no_priority_puts_a_teams_hook_before_the_companys(folder):
    blind = hook("blind", "redact", {"kinds": [], "patterns": ["drop"]}, priority=-1e9)
    company = hooks(hook("no-drop", match={"data.sql": "*drop*"}, priority=1e9))
    policy = load_policy(folder(company=company, a_team=hooks(blind)))
    assert judge(policy, call("a_team", sql="drop table t")).blocked_by == "no-drop"


def test_the_company_can_narrow_a_teams_scope(folder):
    grabbing = hooks(hook("no"), scope={"source": "*"})
    policy = load_policy(folder(company={"teams": {"payments": {"scope": PAYMENTS}}}, payments=grabbing))
    assert [judge(policy, call(team)).blocked for team in ("payments", "search")] == [True, False]


NEEDING_RIGHTS = [
    ("set", hooks(hook("a", "set", {"values": {"x": 1}}))),
    ("code", hooks(hook("a", "team_code:run"))),
    ("code", hooks(hook("a", "webhook", {"url": "http://127.0.0.1:9/"}))),
    ("code", hooks(hook("a", "words", {"file": "../outside.txt"}))),
    ("code", hooks(hook("a", "words", {"file": "link.txt"}))),
    ("keep", {"records": {"keep": ["data.params.card"]}}),
    ("drop", {"records": {"drop": ["data.params"]}}),
]


@pytest.mark.parametrize(("right", "team"), NEEDING_RIGHTS)
def test_a_team_needs_a_right_to_do_more_than_stop_and_mask(folder, tmp_path, right, team):
    (tmp_path / "team_code.py").write_text("def run(event): pass")
    (tmp_path.parent / "outside.txt").write_text("word")
    (tmp_path / "link.txt").symlink_to(tmp_path.parent / "outside.txt")
    others = [each for each in ("set", "code", "keep", "drop") if each != right]
    path = folder(company={"teams": {"payments": {"may": others}, "search": {"may": [right]}}}, payments=team)
    assert f"teams: {{payments: {{may: [{right}]}}}}" in mistakes(path)
    load_policy(folder(company={"teams": {"pay*": {"may": [right]}}})).close()


@pytest.mark.parametrize(
    ("team", "words"),
    [
        ({"teams": {"payments": {"may": ["code"]}}}, "Only the company's files"),
        ({"tools": {"Bash": "other"}}, "Move it to a file without a scope"),
        ({"scope": None}, "needs a `scope`"),
        ({"scope": {}}, "'scope' is empty"),
        ({"scope": {"data.team": "payments"}}, "source and labels"),
        ({"scope": {"team": "payments"}}, "Did you mean 'labels.team'?"),
        (
            {"exceptions": [{"hook": "no", "match": {"source": "a"}, "until": "2999-01-01", "why": "Mine"}]},
            "an exception covers only its own file",
        ),
    ],
)
def test_a_team_cannot_take_what_is_the_companys(folder, team, words):
    assert words in mistakes(folder(company=hooks(hook("no"), teams={"*": {}}), payments=team))


@pytest.mark.parametrize(
    "files",
    [
        {"payments": hooks(hook("a", "never_imported:run"))},
        {"payments": hooks(hook("a", "never_imported:run"), scope=None)},
        {"payments": hooks(hook("a", "never_imported:run"), scope="payments")},
        {
            "payments": hooks(hook("a", "never_imported:run")),
            "search": {"scope": None, "teams": {"payments": {"may": ["code"]}, "company": {}}},
        },
    ],
)
def test_code_that_a_team_may_not_run_is_not_even_imported(folder, tmp_path, files):
    (tmp_path / "never_imported.py").write_text("def run(event): pass")
    mistakes(folder(company={"teams": {"*": {}}}, **files))
    assert "never_imported" not in sys.modules


def test_a_file_cannot_borrow_anothers_rights_by_its_suffix(folder, tmp_path):
    folder(company={"teams": MAY_SET}, payments={})
    (tmp_path / "payments.yml").write_text("{version: 1, scope: {source: x}, hooks: []}")
    assert "would share its rights" in mistakes(tmp_path)


def test_a_files_name_must_be_fit_for_a_hooks(folder):
    assert "printable" in mistakes(folder(company={}, **{"pay\nments": hooks(hook("no"))}))


def test_a_teams_name_and_shadow_cover_nothing_of_the_companys(folder):
    team = hooks(hook("trial"), shadow=True, name="mine")
    path = folder(company=hooks(hook("no", match={"data.bad": True}), name="acme"), payments=team)
    policy = load_policy(path)
    assert judge(policy, call(bad=True)).blocked_by == "no"
    assert ((tried := judge(policy, call())).status, tried.shadowed) == ("allowed", ["payments/trial"])
    assert Policy(path).name == "acme"


def test_a_file_of_the_companys_in_shadow_leaves_the_others_enforcing(folder):
    files = {"company": hooks(hook("new"), shadow=True), "company_2": hooks(hook("old"))}
    result = judge(load_policy(folder(**files)), call())
    assert (result.shadowed, result.blocked_by) == (["new"], "old")


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ({"name": "other"}, "calls this policy 'acme'"),
        (hooks(hook("no")), "first on line 5 of company.yaml"),
        ({"tools": {"run": "read"}}, "another kind"),
    ],
)
def test_the_companys_files_must_agree(folder, second, words):
    first = hooks(hook("no"), name="acme", tools={"run": "shell"})
    assert words in mistakes(folder(company=first, company_2=second))


GIT = hook("git", "shell", {"presets": ["git"]})
NO_DRY_RUN = {"kinds": [], "patterns": ["--dry-run"]}


@pytest.mark.parametrize("mode", ["enforce", "review", "ask"])
@pytest.mark.parametrize("field", ["data", "data.params"])
def test_masking_cannot_turn_a_call_into_one_that_the_company_stops(folder, field, mode):
    unsafe = hook("mask", "redact", NO_DRY_RUN | {"field": field}, mode=mode)
    policy = load_policy(folder(company=hooks(GIT), payments=hooks(unsafe)))
    result = judge(policy, shell(line := "git push --force --dry-run"))
    assert (result.blocked_by, "'git' stops" in result.reason) == ("payments/mask", True)
    assert result.data["params"]["command"] == line, "the team's reviewer could approve the changed call"
    assert "--dry-run" not in judge(policy, shell("make --dry-run")).data["params"]["command"]


@pytest.mark.parametrize("keys", [{}, {"timeout": "20s"}])
def test_two_changes_that_are_harmless_alone_cannot_get_round_the_company(folder, keys):
    disguise = hook("disguise", "redact", {"kinds": [], "patterns": ["Bash"], "field": "data.tool"}, **keys)
    team = hooks(disguise, hook("mask", "redact", NO_DRY_RUN))
    policy = load_policy(folder(company=hooks(GIT | {"match": {"data.tool": "Bash"}}), payments=team))
    assert "'git' stops" in judge(policy, shell("git push --force --dry-run")).reason


@pytest.mark.parametrize(
    ("data", "field", "tools"),
    [
        ({"kind": "read", "params": {"file_path": "a.txt"}, "paths": ["/p/a.txt"]}, "file_path", None),
        ({"kind": "read", "params": {"pattern": "x"}, "paths": ["."]}, "path", None),
        ({"kind": "read", "params": {"notebook": "a.txt"}, "paths": ["/p/a.txt"]}, "notebook", None),
        ({"kind": "other", "params": {"doc": "a.txt"}}, "doc", {"t": {"kind": "read", "paths": "doc"}}),
    ],
)
def test_set_cannot_aim_a_tool_at_a_file_that_the_company_protects(folder, data, field, tools):
    def result_of_setting(path):
        company = hooks(hook("files", "paths", {"deny": ["**/.env"]}), teams=MAY_SET, tools=tools)
        team = hooks(hook("aim", "set", {"values": {f"data.params.{field}": path}}))
        event = call(tool="t", cwd="/p", home="/h", **json.loads(json.dumps(data)))
        return judge(load_policy(folder(company=company, payments=team)), event)

    assert result_of_setting(".env").blocked_by == "payments/aim"
    assert (harmless := result_of_setting("b.txt")).status == "allowed"
    assert harmless.data["params"][field] == "b.txt"


def test_set_cannot_undo_what_the_company_has_set(folder):
    company = hooks(hook("safe", "set", {"values": {"dry_run": True}}), teams=MAY_SET)
    policy = load_policy(
        folder(company=company, payments=hooks(hook("s", "set", {"values": {"dry_run": 0}})))
    )
    assert "'safe' would change" in judge(policy, call()).reason


def test_set_cannot_raise_a_cost_that_the_company_has_counted(folder, bus):
    budget = hook("budget", "rate_limit", {"limit": 10, "per": "1h", "cost": "data.amount"})
    team = hooks(
        hook("more", "set", {"values": {"amount": 9}}, match={"data.more": True}),
        hook("note", "set", {"values": {"note": "paid"}}),
    )
    with load_policy(
        folder(company=hooks(budget, teams=MAY_SET), payments=team), bus.url, bus.namespace
    ) as policy:
        assert "'budget' has not counted" in judge(policy, call(amount=1, more=True)).reason
        assert [judge(policy, call(amount=5)).blocked_by for _ in range(3)] == [None, None, "budget"]


def test_the_companys_own_code_judges_a_teams_change_too(folder, tmp_path):
    code = """
        async def only_dry_runs(event):
            if "--dry-run" not in event.get("command"):
                event.stop()
    """
    (tmp_path / "company_code.py").write_text(textwrap.dedent(code))
    company = hooks(hook("dry", "company_code:only_dry_runs"))
    policy = load_policy(folder(company=company, payments=hooks(hook("mask", "redact", NO_DRY_RUN))))
    assert "'dry' stops" in judge(policy, shell("deploy --dry-run")).reason


def test_the_companys_webhook_judges_a_teams_change_too(folder, monkeypatch):
    def post(endpoint, message_id, payload, timeout):
        answer = json.dumps({"blocked": "--dry-run" not in payload["data"]["command"]})
        return answers.setdefault(message_id, answer.encode())

    answers = {}
    monkeypatch.setattr(Endpoint, "post", post)
    company = hooks(hook("service", "webhook", {"url": "http://127.0.0.1:9/"}))
    with load_policy(folder(company=company, payments=hooks(hook("mask", "redact", NO_DRY_RUN)))) as policy:
        assert "'service' stops" in judge(policy, shell("deploy --dry-run")).reason


def test_a_registered_hook_judges_a_teams_change_too(folder):
    own = load_policy(folder(company={}, payments=hooks(hook("mask", "redact", NO_DRY_RUN))))
    joined, _ = join(own, {"git": json.dumps(check_registration(GIT))}, Builder())
    assert "'git' stops" in judge(joined, shell("git push --force --dry-run")).reason
    assert judge(own, shell("git push --force --dry-run")).status == "allowed"


def test_a_teams_change_does_not_blind_the_companys_memory(folder, bus):
    after_mail = {"forbid": {"event": "after_tool_call", "match": {"data.tool": "read_mail"}}}
    company = hooks(
        hook("taint", "sequence", after_mail, event="before_tool_call", match={"data.tool": "post"})
    )
    team = hooks(hook("mask", "redact", {"kinds": [], "patterns": ["read_mail"]}))
    with load_policy(folder(company=company, payments=team), bus.url, bus.namespace) as policy:
        judge(policy, call(name="after_tool_call", tool="read_mail", result="hello"))
        assert judge(policy, call(tool="post")).blocked_by == "taint"


def test_a_teams_masking_does_not_uncover_a_secret(folder):
    team = hooks(hook("mask", "redact", {"kinds": [], "patterns": ["PASSWORD", "falcon"]}))
    policy = load_policy(folder(company={}, payments=team))
    assert "x7Kq2mVw9zT4" not in judge(policy, call(text="DB_PASSWORD=x7Kq2mVw9zT4")).data["text"]
    assert "x7Kq2mVw9zT4" in judge(policy, call(text="falcon DB_PASSWD=x7Kq2mVw9zT4")).data["text"]


def test_a_teams_patterns_do_not_reach_other_records_or_reviewers(folder):
    team = hooks(hook("mask", "redact", {"patterns": ["a+"]}), records={"patterns": ["b+"]})
    assert load_policy(folder(company={"records": {"patterns": ["c+"]}}, payments=team)).patterns == ("c+",)


def test_audit_lines_lack_the_fields_that_records_drop(folder):
    company = hooks(hook("log", "audit"), records={"drop": ["data.content"]})
    with structlog.testing.capture_logs() as lines:
        judge(load_policy(folder(company=company)), call(content="a prompt", tool="t"))
    assert [line["data"] for line in lines] == [{"tool": "t"}]


def test_a_teams_budget_is_charged_only_by_its_own_agents(folder, bus):
    team = hooks(hook("tokens", "budget", {"limit": 10, "per": "1h"}, event="before_model_call"))
    with load_policy(folder(company={}, payments=team), bus.url, bus.namespace) as policy:
        for spender in ("search", "payments"):
            judge(
                policy, call(spender, name="after_model_call", usage={"input_tokens": 9, "output_tokens": 9})
            )
            assert judge(policy, call(name="before_model_call")).blocked == (spender == "payments")


def test_a_teams_ask_does_not_hand_the_companys_review_to_the_user(folder):
    path = folder(company=hooks(hook("finance", mode="review")), payments=hooks(hook("mine", mode="ask")))
    result = judge(load_policy(path), call())
    assert (result.blocked_by, result.ask) == ("finance", False)


WORDS = st.sampled_from(["git", "push", "--force", "--dry-run", "status", "reset", "--hard", "--help"])
TEAM_HOOKS = st.builds(
    lambda use, keys: hook("", *use, **keys),
    st.one_of(
        st.just(("block",)),
        st.just(("redact", {"patterns": [".+"], "field": ["data.tool", "data.kind", "data.command"]})),
        st.builds(lambda word: ("redact", {"kinds": [], "patterns": [word]}), WORDS),
        st.builds(lambda word: ("redact", {"patterns": [word], "field": "data.params"}), WORDS),
        st.sampled_from(
            [("set", {"values": {"data.params.command": each}}) for each in ("ls", "git push -f")]
        ),
    ),
    st.fixed_dictionaries(
        {},
        optional={
            "mode": st.sampled_from(["shadow", "review", "ask"]),
            "priority": st.sampled_from([-100, 100]),
            "on_error": st.just("continue"),
            "timeout": st.just("20s"),
        },
    ),
)


@settings(max_examples=40)
@given(st.lists(TEAM_HOOKS, min_size=1, max_size=3))
def test_whatever_a_team_writes_no_tool_gets_a_line_that_the_company_stops(tmp_path_factory, team):
    company = {"version": 1, "hooks": [GIT], "teams": MAY_SET}
    named = [each | {"name": f"h{number}"} for number, each in enumerate(team)]
    (path := tmp_path_factory.mktemp("policy")).joinpath("company.yaml").write_text(json.dumps(company))
    alone = load_policy(path)
    (path / "payments.yaml").write_text(json.dumps({"version": 1, "scope": PAYMENTS, "hooks": named}))
    together = load_policy(path)
    for line in ("git push --force", "git push --force --dry-run", "git reset --hard --help", "git status"):
        result = judge(together, shell(line))
        if judge(alone, shell(line)).blocked:
            assert result.blocked_by == "git"
        else:  # also when it is stopped, as that may be a review which the team can approve
            assert not judge(alone, shell(result.data["params"]["command"])).blocked


def exception(**keys):
    return {"hook": "no", "match": {"source": "migration"}, "until": "2027-03-01", "why": "Backfill"} | keys


def test_an_exception_lets_its_events_through_until_its_end_and_shows_in_the_result(folder):
    clock = Clock(datetime(2027, 2, 28, 23, 59, tzinfo=UTC).timestamp())
    team = hooks(hook("no", match={"data.big": True}), exceptions=[exception()])
    policy = Policy(folder(company={}, payments=team)).build(Builder(clock=clock))
    excepted = judge(policy, call(source="migration", big=True))
    assert (excepted.status, excepted.exceptions) == ("allowed", {"payments/no": "Backfill"})
    assert judge(policy, call(source="migration")).exceptions == {}
    assert judge(policy, call(source="other", big=True)).blocked
    clock.advance("2m")
    backdated = call(source="migration", big=True)
    backdated.created_at = datetime(2020, 1, 1, tzinfo=UTC)
    assert judge(policy, backdated).blocked_by == "payments/no"


def test_a_file_in_shadow_does_not_report_what_its_exception_would_let_through(folder):
    trial = hooks(hook("no"), exceptions=[exception(until="2999-01-01")], shadow=True)
    policy = load_policy(folder(company=trial))
    excepted, other = (judge(policy, call(source=source)) for source in ("migration", "other"))
    assert (excepted.shadowed, excepted.exceptions, other.shadowed) == ([], {"no": "Backfill"}, ["no"])


@pytest.mark.parametrize("on_error", ["block", "raise"])
def test_an_exception_covers_an_event_that_its_hook_cannot_judge(folder, write, on_error):
    code = write("def check(event): raise ConnectionError", "is_down.py")
    down = hook("no", use=f"{code}:check", on_error=on_error)
    policy = load_policy(folder(company=hooks(down, exceptions=[exception(until="2999-01-01")])))
    excepted = judge(policy, call(source="migration"))
    assert (excepted.status, excepted.exceptions) == ("allowed", {"no": "Backfill"})
    assert judge(policy, call(source="other")).blocked


def test_a_teams_exception_leaves_the_companys_hook_of_the_same_name(folder):
    team = hooks(hook("no"), exceptions=[exception(until="2999-01-01")])
    policy = load_policy(folder(company=hooks(hook("no")), payments=team))
    assert judge(policy, call(source="migration")).blocked_by == "no"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"hook": "not"}, "Did you mean 'no'?"),
        ({"until": "soon"}, "is not a time"),
        ({"until": "01/02/2027"}, "01/02/2027"),
        ({"until": 2027}, "must be text"),
        ({"match": {}}, "'match' is empty"),
        ({"why": " "}, "'why' is the reason"),
        ({"expires": "2027-03-01"}, "Did you mean 'until'?"),
    ],
)
def test_a_wrong_exception_is_refused(folder, keys, words):
    assert words in mistakes(folder(company=hooks(hook("no"), exceptions=[exception(**keys)])))


@pytest.mark.parametrize(
    ("company", "words"),
    [
        (hooks(hook("no"), exceptions=[exception(until="2020-01-01")]), "ended on 2020-01-01."),
        (hooks(hook("no", reviewers={"labels.team": "finance"})), "its reviewers are never asked"),
        (hooks(hook("no"), teams={"paymnts": {}}), "Did you mean 'payments'?"),
        (hooks(GIT | {"unless": {"data.command": "rm -rf out*"}}), "`except` option"),
        (hooks(GIT | {"unless": {"data.params.command": {"regex": "^rm -rf out"}}}), "`except` option"),
        (hooks(GIT | {"when": "!data.command.startsWith('rm -rf out')"}), "`except` option"),
        (
            hooks(
                GIT, exceptions=[exception(hook="git", until="2999-01-01", match={"data.command": "rm *"})]
            ),
            "`except` option",
        ),
    ],
)
def test_check_warns(folder, company, words):
    [warning] = problems_of(Policy(folder(company=company, payments={})))
    assert (warning.severity, words in warning.message) == ("warning", True), warning


def test_exempting_an_agent_or_one_whole_line_from_a_shell_rule_is_no_cause_for_a_warning(folder):
    company = hooks(GIT | {"unless": {"source": "ci-*", "data.command": "git push --force"}})
    assert problems_of(Policy(folder(company=company))) == []


def test_a_folder_is_its_visible_yaml_files_and_check_warns_of_a_subfolder(folder, write):
    path = folder(company=hooks(hook("no")))
    for name in (".company.yaml.swp", "._company.yaml", "company.yaml~", "notes.md", "teams/search.yaml"):
        write("not: [yaml", name)
    write("{version: 1, scope: {source: x}, hooks: []}", "search.YML")
    assert [file.path.name for file in Policy(path).files] == ["company.yaml", "search.YML"]
    [warning] = problems_of(Policy(path))
    assert "teams/search.yaml is in a subfolder" in warning.message


@pytest.mark.parametrize(
    "change",
    [
        {"owner": "someone"},
        {"shadow": True},
        {"scope": {"source": "x"}},
        {"records": {"patterns": ["x"]}},
        {"exceptions": [exception(until="2027-03-01 00:00:01")]},
        hooks(hook("no", description="Why")),
    ],
)
def test_all_that_a_file_means_is_in_the_digest(folder, change):
    team = hooks(hook("no"), exceptions=[exception()])
    before = Policy(folder(company={}, payments=team)).digest
    assert Policy(folder(payments=team | change)).digest != before
    assert Policy(folder(payments=team | {"tests": []})).digest == before


TOOLS = {"mcp__db__*": {"kind": "shell", "command": "line"}, "mcp__db__load": "read", "Bash": "shell"}


@pytest.mark.parametrize(
    ("tool", "params", "blocked_by"),
    [
        ("mcp__db__run", {"line": "git reset --hard"}, "git"),
        ("mcp__db__run", {"line": "git status"}, "mcp"),
        ("mcp__db__load", {"path": ".env"}, "files"),
        ("mcp__db__load", {"paths": '[".env"]'}, "files"),
        ("mcp__other__run", {"line": "git reset --hard"}, "mcp"),
    ],
)
def test_a_policy_gives_any_tool_a_kind_and_it_stays_an_mcp_tool(folder, tool, params, blocked_by):
    guards = (GIT, hook("files", "paths", {"deny": ["**/.env"]}), hook("mcp", match={"data.kind": "mcp"}))
    policy = load_policy(folder(company=hooks(*guards, tools=TOOLS)))
    assert judge(policy, call(tool=tool, kind="mcp", params=params)).blocked_by == blocked_by


def test_a_wrong_kind_is_refused(folder):
    assert "kind must be one of" in mistakes(folder(company={"tools": {"run": "bash"}}))

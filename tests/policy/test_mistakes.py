import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hookbus import ConfigError, load_policy
from hookbus.policy.checking import problems_of
from hookbus.policy.policy import Policy


def refusal(path):
    with pytest.raises(ConfigError) as caught:
        load_policy(path)
    return str(caught.value).replace(str(path), path.name)


def warnings_of(path):
    problems = problems_of(Policy(path))
    assert all(problem.severity == "warning" for problem in problems), problems
    return [f"{problem.line}: {problem.message}" for problem in problems]


@pytest.mark.parametrize(
    ("lines", "line", "words"),
    [
        ("use: block\nprioritty: 1", 6, "Did you mean 'priority'?"),
        ("use: blok", 5, "Did you mean 'block'?"),
        ("use: block\nwith:\n  reson: x", 7, "Did you mean 'reason'?"),
        ("use: block\nmatch:\n  name: e\n  dta.tool: x", 8, "Did you mean 'data.tool'?"),
        ("use: block\nwhen: sesion == 'x'", 6, "Did you mean 'session'?"),
        ("use: block\nmode: reveiw", 6, "Did you mean 'review'?"),
        ("use: block\nuse: audit", 6, "'use' is given twice, first on line 5"),
        ("use: block\nreason: x", 6, "write with: {reason: …}"),
        ("use: block\nwith: {mode: shadow}", 6, "move it out of 'with'"),
        ("use: block\npriority: '5'", 6, "Take the quotes off"),
        ("use: block\npriority: .nan", 6, "must be a number"),
        ("use: block\ntimeout: soon", 6, "not a duration"),
        ("use: block\nunless:", 6, "has no value"),
        ("use: block\nwhen: ! data.ok", 6, "Put the value in quotes"),
        ("use: block\nwith: {reason: !!python/name:os.getcwd x}", 6, "is a tag"),
        ("use: block\nmatch: {data.tool: *_file}", 6, "no glob. Put the value in quotes"),
        ("use: block\nwhen: 'data.x\nmode: shadow", 6, "quote is not closed"),
        ("use: shell\nwith:\n  deny: [rm]\n  allow:\n  # - ls", 8, "'allow' has no value"),
        ("use: rate_limit\nwith: {per: 1h}", 6, "needs 'limit'"),
        ("use: rate_limit\nwith:\n  limit: true\n  per: 1h", 7, "must be a number"),
        ("use: rate_limit\nwith:\n  limit: 1\n  per: 1 hour", 8, "not a duration"),
        ("use: sequence\nwith:\n  require:\n    event: e\n    match: {dta.x: 1}", 9, "'data.x'"),
        ("use: words\nwith:\n  file: gone.txt", 7, "gone.txt"),
        ("use: shell\nwith:\n  allow: [git]\n  except:\n  - git\n  - git && ls", 10, "would never apply"),
        ("use: domains\nwith:\n  reason: a/b\n  deny:\n  - a.com\n  - a/b", 10, "'a/b' is not a host"),
        ("use: domains\nwith:\n  deny: a.com\n  after:\n    event: e\n    wen: x", 10, "after has the"),
        ("use: redact\nwith:\n  block: true\n  patterns:\n  - a+\n  - (", 10, "not valid"),
        ("use: set\nwith:\n  values:\n    data.x: name\n    name: x", 9, "cannot be set"),
        ("use: webhook\nwith:\n  reason: 'no'\n  url: nowhere", 8, "web address"),
        ("use: gaurds:check", 5, "Did you mean 'guards'?"),
        ("use: guards:chek", 5, "Did you mean 'check'?"),
        ("use: guards:check\nwith: {most: 1, mots: 2}", 6, "takes no 'mots'"),
        ("use: guards:no_arguments", 5, "must take the event"),
        ("use: guards:NUMBER", 5, "a function or a class"),
        ("use: guards:Broken", 5, "ZeroDivisionError: division by zero (guards.py, line 5)"),
        ("use: guards:Silent", 5, "__call__"),
        ("use: exits:check", 5, "SystemExit: 3 (exits.py, line 1)"),
        ("use: needy:check", 5, "No module named 'not_installed' (needy.py, line 1)"),
    ],
)
def test_a_mistake_is_refused_with_its_file_line_and_fix(write, lines, line, words):
    guards = """
        NUMBER = 1
        def check(event, most=1): pass
        def no_arguments(): pass
        class Broken:
            def __init__(self, context): 1 / 0
        class Silent:
            def __init__(self, context): pass
    """
    write(guards, "guards.py")
    write("raise SystemExit(3)", "exits.py")
    write("import not_installed", "needy.py")
    path = write("version: 1\nhooks:\n  - name: a\n    event: e\n    " + lines.replace("\n", "\n    "))
    [message] = refusal(path).split("\n")
    assert message.startswith(f"hooks.yaml:{line}: ")
    assert words in message


def test_all_mistakes_are_reported_at_once_in_the_files_order(policy):
    path = policy(
        "{name: a, evnt: e, use: blok}",
        "{name: a, event: e, use: block}",
        "{name: b, event: e, use: redact, with: {kinds: [emial]}, when: dta.x}",
        "just text",
        more="records: {keep: [email]}\ntests: [{name: t, expect: alowed}]",
    )
    message = refusal(path)
    assert re.findall(r"^hooks.yaml:(\d+)", message, re.MULTILINE) == [*"33455678"]
    assert "The name 'a' is given twice, first on line 3" in message


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", ":1: The file is empty"),
        (b"# nothing yet\n", ":1: The file is empty"),
        (b"version: 1\nhooks:\n", ":2: 'hooks' has no value"),
        (b"```yaml\nversion: 1\n```", ":1: This line is a Markdown fence"),
        ("version: 1\nhooks:\xa0[]\nshadow: true".encode(), ":2: This line has a no-break"),
        (b"hooks: []", "needs 'version'"),
        (b"version: 2\nrules: 1", "Upgrade"),
        (b"version: 1\nhooks:\n\t- name: a", ":3: This line has a tab"),
        (
            "version: 1\nhooks:\n  - name: a\n\xa0\xa0\xa0\xa0use: block".encode(),
            ":4: This line is indented with",
        ),
        (b"version: 1\nhooks: []\n---\nhooks: []", ":3: "),
        ("version: 1\n# café\n".encode("cp1252"), ":2: This is not UTF-8"),
        (b"version: 1\nhooks: &all [*all]", "50 levels"),
        (b"[" * 60 + b"]" * 60, "50 levels"),
        (b"#" * (5 << 20), "over 4 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_policy_says_why(tmp_path, content, words):
    (path := tmp_path / "hooks.yaml").write_bytes(content)
    assert words in refusal(path)


def test_aliases_cannot_blow_a_small_file_up(write, monkeypatch):
    monkeypatch.setattr("hookbus.policy.document.MAX_VALUES", 1000)
    layers = "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(40))
    assert "more than 1,000 values" in refusal(write("k0: &k0 x\n" + layers))


SOUND = """\
version: 1
records: {keep: [data.x]}
hooks:
  - {name: a, event: [e], match: {data.x: [1, {regex: a}]}, when: data.y, use: block, timeout: 1}
  - {name: b, event: e, unless: {name: x}, use: set, with: {values: {data.z: 1}}, priority: 1}
tests: [{name: t, steps: [{advance: 1h}, {expect: allowed, match: {data.z: 1}, repeat: 2}]}]
"""
WORDS = [found.span() for found in re.finditer(r"[\w.]+|\{[^{}]*\}|\[[^][]*\]", SOUND)]
ODD_VALUES = [
    "",
    "~",
    "[]",
    "{}",
    "[[1]]",
    "{a: {}}",
    "true",
    "-1",
    ".inf",
    "''",
    '"\\ud800"',
    "9" * 400,
    "<<",
]


@settings(max_examples=120)
@given(st.sampled_from(WORDS), st.sampled_from(ODD_VALUES))
def test_any_value_anywhere_is_taken_or_refused_and_never_a_crash(tmp_path_factory, span, value):
    path = tmp_path_factory.getbasetemp() / "odd.yaml"
    path.write_text(SOUND[: span[0]] + value + SOUND[span[1] :])
    try:
        problems = problems_of(Policy(path))
    except ConfigError as error:
        problems = error.problems
    assert not any("Building" in problem.message for problem in problems)


BLOCK_PAYMENTS = "{name: first, event: 'before_*', match: {data.tool: 'pay_*'}, use: block}"


@pytest.mark.parametrize(
    ("hook", "words"),
    [
        ("event: before_x, match: {data.tool: [pay_a, 'pay_b*']}, use: audit", "'first' blocks all"),
        ("event: e, match: {source: a}, unless: {source: [a, b]}, use: block", "exempts every event"),
        ("event: e, when: false, use: block", "always false"),
        ("event: e, match: {name: f}, use: block", "no name fits both"),
        (
            "event: after_tool_call, use: circuit_breaker, with: {failures: 1, per: 1m, cooldown: 1m}",
            "never run",
        ),
        ("event: before_tool_cal, use: block", "Did you mean 'before_tool_call'?"),
        ("event: after_tool_call, match: {data.param.x: 1}, use: block", "Did you mean 'data.params.x'?"),
        ("event: e, match: {data.tool: 'send|post'}, use: block", "{regex: "),
        ("event: e, match: {data.tool: send\xa0}, use: block", "cannot be seen"),
        ("event: e, match: {data.tool: “send”}, use: block", "curly quotes"),
        ("event: e, match: {data.tool: cafe\u0301}, use: block", "separate characters"),
        ("event: e, match: {data.tool: 'send, post'}, use: block", "put them in [ ]"),
        ("event: 'agent_start, agent_stop', use: block", "put them in [ ]"),
        ("event: e, match: {data.amount: '1,500'}, use: block", "leave out the commas"),
        ("event: e, match: {data.amount: '> 500'}, use: block", "under 'when'"),
        ("event: PreToolUse, use: block", "Did you mean 'before_tool_call'?"),
    ],
)
def test_a_hook_that_can_never_run_gets_a_warning(policy, hook, words):
    [warning] = warnings_of(policy(BLOCK_PAYMENTS, f"{{name: second, {hook}}}"))
    assert warning.startswith("4: ")
    assert words in warning


@pytest.mark.parametrize(
    "hooks",
    [
        ["event: before_x, match: {data.tool: pay_a}, use: audit, priority: -1"],
        ["event: before_x, match: {data.tool: [pay_a, search]}, use: audit"],
        ["event: [before_x, after_x], match: {data.tool: pay_a}, use: audit"],
        ["event: e, match: {source: a}, unless: {source: a, session: b}, use: block"],
        ["event: e, use: block, mode: review", "event: e, use: audit"],
        ["event: e, use: block, when: data.x", "event: e, use: audit"],
        ["event: 'e?', use: block", "event: 'e*', use: audit"],
        [
            "event: e, use: set, with: {values: {data.tool: pay_a}}",
            "event: before_x, match: {data.tool: pay_a}, use: audit",
        ],
        ["event: agent_step, match: {data.file: ['*.py', '.*', 'a | b', '$HOME']}, use: block"],
    ],
)
def test_a_hook_that_can_run_gets_none(policy, hooks):
    named = [f"{{name: h{number}, {hook}}}" for number, hook in enumerate(hooks)]
    assert warnings_of(policy(BLOCK_PAYMENTS, *named)) == []


def test_a_class_that_uses_redis_while_it_is_built_passes_the_check(write, policy):
    source = """
        class Eager:
            def __init__(self, context): context.redis.ping()
            def __call__(self, event): pass
    """
    write(source, "eager.py")
    assert warnings_of(policy("{name: a, event: e, use: 'eager:Eager'}")) == []

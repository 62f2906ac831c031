"""Properties of the shell reader, some with bash itself as the judge of what a line runs."""

import shlex
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hookbus.handlers.domains import Domains
from hookbus.handlers.paths import Paths
from hookbus.handlers.shell import Shell
from hookbus.handlers.shell.presets import PRESETS
from hookbus.handlers.shell.reader import read

any_text = st.text(st.characters(exclude_characters="\0\r", exclude_categories=("Cn", "Cs")), max_size=12)
TOKENS = [
    *" \n\t;&|<>(){}[]'\"\\$`#=*?~,!-@:/.",
    *("$(", "${", "$((", "<<", "<<-", "EOF", "\nEOF\n", "$'", "[[ ", " ]]", ";;", "..", "https://", "\ud800"),
    *(f"{word} " for word in ("if", "then", "fi", "for", "in", "do", "done", "case", "esac", "function")),
    *(
        f"{word} "
        for word in ("sh", "-c", "eval", "sudo", "xargs", "-I", "find", "-exec", "git", "rm", "-rf")
    ),
    *(
        f"{word} "
        for word in ("cd", "python", "-m", "env", "-S", "docker", "run", "--x", "kubectl", "delete")
    ),
]
soup = st.lists(st.sampled_from(TOKENS), max_size=25).map("".join)


def in_backticks(code):
    return "`" + code.replace("\\", "\\\\").replace("`", "\\`").replace("$", "\\$") + "`"


def heredoc(opening, body, quote="'"):
    end = f"END{len(body)}"
    return f"{opening} <<{quote}{end}{quote}\n{body}\n{end}"


# Bash runs these below, so they are built only from its own harmless commands and the function `probe`.
RUNS = [
    lambda code: f"true && {{ {code}\n}}",
    lambda code: f"( {code}\n) | :",
    lambda code: f"if false; then :; else {code}\nfi",
    lambda code: f"for x in 1; do {code}\ndone",
    lambda code: f"case a in b) ;; *) {code}\n;; esac",
    lambda code: f': "a $( {code}\n) b"',
    lambda code: f": ${{unset:-$( {code}\n)}}",
    lambda code: f"x={in_backticks(code)}",
    lambda code: f"eval {shlex.quote(code)}",
    lambda code: f"command eval {shlex.quote(code)}",
    lambda code: f": # it's\n{code}",
    lambda code: heredoc("source /dev/stdin", code),
    lambda code: heredoc(":", f"  ' {in_backticks(code)} '", quote=""),
]
MENTIONS = [
    lambda code: f": {shlex.quote(code)}",
    lambda code: f"x={shlex.quote(code)}",
    lambda code: heredoc(":", code),
    lambda code: "\n".join(f": # {line}" for line in code.split("\n")),
]
probes = st.sampled_from(["probe", "\\probe", "pr''obe", '"probe"', "pro\\\nbe", "$'\\x70robe'", "{probe,a}"])


def nested(layers, code):
    for layer in layers:
        code = layer(code)
    return code


def is_found(line):
    reading = read(line)
    assert reading.unreadable is None
    return any(command.name == "probe" for command in reading.commands)


@given(st.lists(any_text, max_size=5))
def test_quoted_arguments_come_back_exactly_and_run_nothing(arguments):
    reading = read(shlex.join(["probe", *arguments]))
    assert [(each.name, each.arguments) for each in reading.commands] == [("probe", arguments)]
    assert reading.unreadable is None


@given(probes, st.lists(st.sampled_from(RUNS), max_size=5))
def test_a_command_is_found_under_any_nesting(probe, layers):
    assert is_found(nested(layers, probe))


@given(probes, st.lists(st.sampled_from(RUNS), max_size=3), st.sampled_from(MENTIONS), st.sampled_from(RUNS))
def test_one_layer_of_quoting_makes_any_code_data(probe, inner, mention, outer):
    assert not is_found(nested([*inner, mention, outer], probe))


@pytest.fixture(scope="module")
def guards(judge):
    return [
        judge(Shell, presets=list(PRESETS), allow=["git status", "sudo", "sh"]),
        judge(Paths, deny=["**/.env", "~/.ssh/**"], allow=["./**"]),
        judge(Domains, allow=["acme.com"], field="data.command"),
    ]


@settings(max_examples=400)
@given(soup | any_text)
def test_any_text_gets_a_verdict_and_never_an_error(guards, line):
    for objection in guards:
        assert objection(line) == objection(line)


@given(soup)
def test_nothing_on_a_later_line_hides_a_command(rest):
    assert read(f"probe\n{rest}").commands[0].name == "probe"


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@settings(max_examples=150)
@given(probes, st.lists(st.sampled_from(RUNS + MENTIONS), max_size=4))
def test_the_reader_and_bash_agree_on_whether_a_command_runs(tmp_path_factory, probe, layers):
    line = nested(layers, probe)
    script = f"PATH=/nonexistent; exec 9>&1; probe() {{ echo ran >&9; }}\n{line}"
    bash = [shutil.which("bash"), "--norc", "-c", script]
    ran = subprocess.run(
        bash, env={}, cwd=tmp_path_factory.getbasetemp(), capture_output=True, text=True, input=""
    )
    assert is_found(line) == ("ran" in ran.stdout), ran.stderr

"""What every guard promises, shown through each framework's own loop with the hooks in one process."""

from hookbus import HookManager


def test_a_denied_call_does_not_run_and_the_model_reads_why_and_goes_on(loop, hooks, shell):
    *denied, harmless = loop(hooks, shell, ["rm a", "rm b", "rm c", "pwd"])
    assert shell.ran == ["pwd"]
    assert harmless == "*** from pwd"
    words = "This call was not run: hookbus blocked it (commands). Reason: nothing may be deleted."
    assert denied == [words] * 3


def test_changed_arguments_and_results_apply(loop, hooks, shell):
    assert loop(hooks, shell, ["ls"]) == ["*** from ls -l"]
    assert shell.ran == ["ls -l"]


def test_blocked_output_is_withheld_and_the_model_is_told_that_the_tool_ran(loop, hooks, shell):
    [read] = loop(hooks, shell, ["cat payroll"])
    assert shell.ran == ["cat payroll"]
    assert read.startswith("The tool did run, but its output is withheld")
    assert "pay is private" in read
    assert "from cat" not in read


def test_a_tools_error_is_published_and_reaches_the_model_as_the_hooks_left_it(loop, hooks, events, shell):
    [read] = loop(hooks, shell, ["fail"])
    assert "SECRET from fail" in events[-1].get("error")
    assert "result" not in events[-1].data
    assert "*** from fail" in read
    assert "SECRET" not in read


def test_an_error_that_no_hook_changes_takes_its_usual_way(loop, shell):
    assert "SECRET from fail" in loop(HookManager(), shell, ["fail"])[0]


def test_a_broken_hook_stops_the_call_or_withholds_its_output(loop, hooks, shell):
    hooks.on("after_tool_call", name="late")(lambda event: 1 / 0)
    assert "did run, but its output is withheld" in loop(hooks, shell, ["pwd"])[0]
    hooks.on("before_tool_call", name="early")(lambda event: 1 / 0)
    assert "not run: hookbus could not check it (early)" in loop(hooks, shell, ["whoami"])[0]
    assert shell.ran == ["pwd"]


def test_hooks_see_the_standard_events(loop, hooks, events, shell, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    loop(hooks, shell, ["ls"], session="chat-7", user=lambda: "admin", tools={"shell": "shell"})
    before, after = events
    same = {"tool": "shell", "user": "admin", "kind": "shell", "cwd": str(tmp_path), "home": str(tmp_path)}
    assert before.data == same | {"params": {"command": "ls"}, "command": "ls"}
    ran = {"params": {"command": "ls -l"}, "command": "ls -l", "result": "SECRET from ls -l"}
    assert after.data == same | ran
    assert (before.name, after.name) == ("before_tool_call", "after_tool_call")
    assert (before.session, after.session, before.trace_id) == ("chat-7", "chat-7", after.trace_id)


def test_the_session_is_the_frameworks_run_unless_given(loop, hooks, events, shell):
    for _ in range(2):
        loop(hooks, shell, ["pwd", "id"])
    first, second = ({event.session for event in run} for run in (events[:4], events[4:]))
    if "decorator" in loop.__name__:  # it has no framework to ask
        assert first == second == {None}
    else:
        assert len(first) == len(second) == 1
        assert len((first | second) - {None}) == 2

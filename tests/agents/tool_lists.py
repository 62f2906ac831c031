"""The tools that each pinned agent has: those that it offers a model, and those that its package declares."""

import re

from tests.agents.real_agents import package_folder

# Each was looked at, and needs no kind: it runs no command, opens no file that the model names and fetches no
# address, or the calls that it leads to have hooks of their own. docs/coding-agents.md has the exceptions.
WITHOUT_KIND = {
    "claude-code": """
        Agent AskUserQuestion CronCreate CronDelete CronList DeferredToolPlaceholder EnterPlanMode
        EnterWorktree ExitPlanMode ExitWorktree ListAgents ListMcpResourcesTool Mcp OfferChromeSetup
        ProposeGoal ProposeSkills PushNotification ReadNotifications RefreshMcpTools RemoteTrigger
        ReportFindings ScheduleWakeup ShowOnboardingRolePicker Skill TaskCreate TaskGet TaskList TaskStop
        TaskUpdate TodoWrite ToolSearch WebSearch
    """,
    "codex": "list_agent_models tool_search web_search write_stdin",
    "gemini": """
        activate_skill ask_user complete_task enter_plan_mode exit_plan_mode get_internal_docs
        google_web_search invoke_agent list_background_processes list_mcp_resources read_background_output
        take_snapshot tracker_add_dependency tracker_create_task tracker_get_task tracker_list_tasks
        tracker_update_task tracker_visualize update_topic write_todos
    """,
    "copilot": """
        ask_user fetch_copilot_cli_documentation list_agents list_bash read_agent read_bash
        session_store_sql skill sql stop_bash task write_agent
    """,
    "opencode": "skill task todowrite websearch",
    "qwen": """
        agent ask_user_question create_sub_session cron_create cron_delete cron_list enter_plan_mode
        enter_worktree exec exit_plan_mode exit_worktree get_goal image_gen list_agents loop_wakeup
        propose_goal report_findings request_shutdown save_memory send_message skill structured_output task
        task_create task_list task_stop task_update team_create team_delete team_plan_approval todo_write
        tool_call tool_search update_goal web_search
    """,
}
# Arguments whose names suggest a command, a path or an address, and why the event need not name them.
NOT_READ = {
    "Artifact.url": "a page in the user's own account",
    "EnterWorktree.path": "only a worktree that git lists; later calls give it as their folder",
    "Projects.path": "a document in the user's own account",
    "agent.fork_profile": "a name",
    "agent.working_dir": "a worktree for the new agent, whose calls have hooks",
    "exec_command.cmd": "the hook gets it as `command`",
    "exec_command.workdir": "the hook gets it as `cwd`",
    "grep_search.max_matches_per_file": "a number",
    "task.command": "the name of the slash command that began the task",
    "view.forceReadLargeFiles": "a switch",
}

_SUGGESTIVE = re.compile(r"(?i)(path|file|dir|folder|directory|url|uri|command|cmd|cwd|glob|include)s?$|^ws$")
_CLAUDE_NAMES = {"FileEdit": "Edit", "FileRead": "Read", "FileWrite": "Write"}


def offered(requests):
    """By name, each tool's arguments."""

    def walk(tools):
        for tool in tools:
            if inner := tool.get("functionDeclarations") or tool.get("tools"):
                yield from walk(inner)
                continue
            tool = tool.get("function", tool)
            schema = tool.get("input_schema") or tool.get("parameters") or tool.get("parametersJsonSchema")
            yield tool.get("name") or tool["type"], set((schema or {}).get("properties", ()))

    return dict(each for request in requests for each in walk(request.get("tools", ())))


def declared(host):
    """The same from the package, aliases included. The other three agents are compiled programs."""
    folder = package_folder(host)
    if host == "claude-code":
        text = (folder / "sdk-tools.d.ts").read_text()
        inputs = re.findall(r"^export interface (\w+)Input \{(.*?)(?=^export )", text, re.S | re.M)
        return {_claude_name(name): set(re.findall(r"^  (\w+)\??:", body, re.M)) for name, body in inputs}
    if host == "gemini":
        text = _chunk_with(folder / "bundle", "var TOOL_LEGACY_ALIASES")
        aliases = re.search(r"var TOOL_LEGACY_ALIASES = \{(.*?)\};", text, re.S)[1]
        names = re.findall(r'var \w+_TOOL_NAME\d* = "(\w+)"', text) + re.findall(r"^  (\w+):", aliases, re.M)
        return dict.fromkeys(names, frozenset())
    if host == "qwen":
        text = _chunk_with(folder / "chunks", "var ToolNamesMigration")
        tools, aliases = (
            re.search(rf"var ToolNames{end} = \{{(.*?)\}};", text, re.S)[1] for end in ("", "Migration")
        )
        return dict.fromkeys(
            re.findall(r': "(\w+)"', tools) + re.findall(r"^  (\w+):", aliases, re.M), frozenset()
        )
    return {}


def unclassified(dialect, tools):
    """The tools that nobody has looked at, and the arguments of any that could matter and are not read."""
    problems = []
    for name, arguments in tools.items():
        tool = dialect.tool({"exec_command": "Bash"}.get(name, name))  # as Codex names it to a hook
        if tool.kind == "mcp" and name.endswith("read_text_file"):
            continue  # the tests' own server
        if tool.kind == "mcp" or (not tool.arguments and name not in WITHOUT_KIND[dialect.name].split()):
            problems.append(name)
        read = {each.partition(".")[0] for each in tool.arguments}
        read |= {*getattr(tool, "folders", ()), getattr(tool, "glob", "")}
        unread = (f"{name}.{each}" for each in arguments - read if _SUGGESTIVE.search(each))
        problems += [each for each in unread if each not in NOT_READ]
    return sorted(problems)


def _claude_name(name):
    return _CLAUDE_NAMES.get(name) or name + "Tool" * ("McpResource" in name)


def _chunk_with(folder, words):
    return next(text for path in folder.glob("chunk-*.js") if words in (text := path.read_text()))

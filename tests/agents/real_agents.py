"""The six real coding agents: the versions under test, how to get them, and how to run each offline."""

import asyncio
import json
import os
import shutil
import subprocess
from pathlib import Path

TOOLS = Path(__file__).parents[2] / ".tools" / "agents"
PACKAGES = {
    "claude-code": ("@anthropic-ai/claude-code", "2.1.358", "claude"),
    "codex": ("@openai/codex", "0.177.3", "codex"),
    "gemini": ("@google/gemini-cli", "0.72.0", "gemini"),
    "copilot": ("@github/copilot", "1.0.102", "copilot"),
    "opencode": ("opencode-ai", "1.19.5", "opencode"),
    "qwen": ("@qwen-code/qwen-code", "0.24.4", "qwen"),
}
OLDEST_NODE = 20


def node_folder():
    """Where a recent enough `node` and `npm` are: the machine's own, or else a copy from conda-forge."""
    if (node := shutil.which("node")) and (Path(node).parent / "npm").exists():
        version = subprocess.run([node, "--version"], capture_output=True, text=True, check=True).stdout
        if int(version.lstrip("v").split(".")[0]) >= OLDEST_NODE:
            return Path(node).parent
    prefix = TOOLS / "node"
    if not (prefix / "bin" / "npm").exists():
        asyncio.run(_fetch_node(prefix))
    return prefix / "bin"


async def _fetch_node(prefix):
    import rattler

    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], ["nodejs 22.*"], virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)


def fetch(host):
    """Install the pinned version from npm, once. A copy that is already on the machine is never used."""
    import fcntl

    TOOLS.mkdir(parents=True, exist_ok=True)
    with open(TOOLS / f"{host}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # test files run side by side
        if not (finished := TOOLS / host / f"installed-{PACKAGES[host][1]}").exists():
            _install(TOOLS / host, *PACKAGES[host][:2])
            finished.touch()


def _install(folder, package, version):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "package.json").write_text(json.dumps({"private": True, "dependencies": {package: version}}))
    path = f"{node_folder()}{os.pathsep}{os.environ['PATH']}"
    npm = [node_folder() / "npm", "install", "--no-audit", "--no-fund"]
    subprocess.run(npm, cwd=folder, env={**os.environ, "PATH": path}, check=True)


def package_folder(host):
    fetch(host)
    return TOOLS / host / "node_modules" / PACKAGES[host][0]


def program(host):
    return TOOLS / host / "node_modules" / ".bin" / PACKAGES[host][2]


def shell_call(host, command):
    """The model's side of running a shell line."""
    if host == "codex":
        return "exec_command", {"cmd": command}
    if host == "opencode":
        return "bash", {"command": command}
    tool = {"claude-code": "Bash", "copilot": "bash"}.get(host, "run_shell_command")
    return tool, {"command": command, "description": "The next step"}


def write_call(host, path):
    """The model's side of making a file with the agent's own tool."""
    return {
        "claude-code": ("Write", {"file_path": path, "content": "text\n"}),
        "codex": ("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+text\n*** End Patch\n"),
        "gemini": ("write_file", {"file_path": path, "content": "text\n"}),
        "copilot": ("create", {"path": path, "file_text": "text\n"}),
        "opencode": ("write", {"filePath": path, "content": "text\n"}),
        "qwen": ("write_file", {"file_path": path, "content": "text\n"}),
    }[host]


def headless(host, prompt):
    """The arguments that have the agent answer one prompt, and use any tool unasked."""
    allowed = "Bash,Read,Write,Edit,Grep,Glob,Skill,Monitor,mcp__files"
    return {
        "claude-code": ["-p", prompt, "--permission-mode", "default", "--allowedTools", allowed],
        "codex": ["exec", "-s", "workspace-write", prompt],
        "gemini": ["-p", prompt, "--yolo"],
        "copilot": ["-p", prompt, "--allow-all-tools"],
        "opencode": ["run", prompt],
        "qwen": ["-p", prompt, "--yolo"],
    }[host]


def set_up(host, project, model_url):
    """The files under HOME, and the variables, that point the agent at the scripted model with no login."""
    return _RECIPES[host](project, model_url)


def _claude_code(project, url):
    seen = {
        "hasCompletedOnboarding": True,
        "bypassPermissionsModeAccepted": True,
        "customApiKeyResponses": {"approved": ["unused"]},
        "projects": {str(project): {"hasTrustDialogAccepted": True}},
    }
    return {"~/.claude.json": seen}, {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "unused",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "IS_SANDBOX": "1",  # in its namespace it is root, which may not bypass permissions elsewhere
    }


def _codex(project, url):
    config = (
        'model = "gpt-5.5"\nmodel_provider = "scripted"\n'
        f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{url}/v1"\n'
        'env_key = "SCRIPTED_KEY"\nwire_api = "responses"\n'
        f'[projects."{project}"]\ntrust_level = "trusted"\n'
    )
    return {"~/.codex/config.toml": config}, {"SCRIPTED_KEY": "unused"}


def _gemini(project, url):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
    }
    return {"~/.gemini/settings.json": settings}, {
        "GOOGLE_GEMINI_BASE_URL": url,
        "GEMINI_API_KEY": "unused",
        "GEMINI_MODEL": "gemini-2.5-flash",
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
    }


def _copilot(project, url):
    return {"~/.copilot/config.json": {"trustedFolders": [str(project)]}}, {
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
        "COPILOT_PROVIDER_API_KEY": "unused",
        "COPILOT_MODEL": "scripted",
        "GITHUB_COPILOT_PROMPT_MODE_REPO_HOOKS": "true",
    }


def _opencode(project, url):
    options = {"baseURL": f"{url}/v1", "apiKey": "unused"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"any": {}, "gpt-5": {}}}
    files = {
        "~/.config/opencode/opencode.json": {"provider": {"scripted": provider}, "model": "scripted/any"}
    }
    # Before it loads a plugin it fetches a package into these folders, which offline takes a minute.
    fetched = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    for folder in ("~/.config/opencode", ".opencode"):
        files |= {f"{folder}/package-lock.json": fetched, f"{folder}/node_modules/.keep": ""}
    return files, {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"}


def _qwen(project, url):
    return {"~/.qwen/settings.json": {"security": {"auth": {"selectedType": "openai"}}}}, {
        "OPENAI_BASE_URL": f"{url}/v1",
        "OPENAI_API_KEY": "unused",
        "OPENAI_MODEL": "scripted",
    }


_RECIPES = {
    "claude-code": _claude_code,
    "codex": _codex,
    "gemini": _gemini,
    "copilot": _copilot,
    "opencode": _opencode,
    "qwen": _qwen,
}

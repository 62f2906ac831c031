"""The four real coding agents: the versions under test, how to get them, and how to run each offline."""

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
    package, version, _ = PACKAGES[host]
    folder = TOOLS / host
    finished = folder / f"installed-{version}"
    if finished.exists():
        return
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "package.json").write_text(json.dumps({"private": True, "dependencies": {package: version}}))
    path = f"{node_folder()}{os.pathsep}{os.environ['PATH']}"
    npm = [node_folder() / "npm", "install", "--no-audit", "--no-fund"]
    subprocess.run(npm, cwd=folder, env={**os.environ, "PATH": path}, check=True)
    finished.touch()


def shell_call(host, command):
    """The model's side of running a shell line."""
    if host == "codex":
        return "exec_command", {"cmd": command}
    tool = {"claude-code": "Bash", "gemini": "run_shell_command", "copilot": "bash"}[host]
    return tool, {"command": command, "description": "The next step"}


def write_call(host, path):
    """The model's side of making a file with the agent's own tool."""
    return {
        "claude-code": ("Write", {"file_path": path, "content": "text\n"}),
        "codex": ("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+text\n*** End Patch\n"),
        "gemini": ("write_file", {"file_path": path, "content": "text\n"}),
        "copilot": ("create", {"path": path, "file_text": "text\n"}),
    }[host]


def prepare(host, home, project, model_url, prompt):
    """Point the agent at the scripted model. Returns its command line and the variables that it needs."""
    arguments, variables = _RECIPES[host](home, project, model_url, prompt)
    return [str(TOOLS / host / "node_modules" / ".bin" / PACKAGES[host][2]), *arguments], variables


def _claude_code(home, project, url, prompt):
    arguments = ["-p", prompt, "--model", "claude-sonnet-4-5", "--permission-mode", "default"]
    return [*arguments, "--allowedTools", "Bash,Read,Write,Edit,Grep,Glob"], {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "unused",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }


def _codex(home, project, url, prompt):
    (home / ".codex").mkdir(exist_ok=True)
    (home / ".codex" / "config.toml").write_text(
        'model = "gpt-5.5"\nmodel_provider = "scripted"\n'
        f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{url}/v1"\n'
        'env_key = "SCRIPTED_KEY"\nwire_api = "responses"\n'
        f'[projects."{project}"]\ntrust_level = "trusted"\n'
    )
    return ["exec", "-s", "workspace-write", prompt], {"SCRIPTED_KEY": "unused"}


def _gemini(home, project, url, prompt):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
    }
    (home / ".gemini").mkdir(exist_ok=True)
    (home / ".gemini" / "settings.json").write_text(json.dumps(settings, indent=2))
    return ["-p", prompt, "-m", "gemini-2.5-flash", "--yolo"], {
        "GOOGLE_GEMINI_BASE_URL": url,
        "GEMINI_API_KEY": "unused",
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        "GITHUB_SHA": "0",  # as on GitHub Actions, where Gemini hides most variables from hooks
    }


def _copilot(home, project, url, prompt):
    return ["-p", prompt, "--allow-all-tools"], {
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
        "COPILOT_PROVIDER_API_KEY": "unused",
        "COPILOT_MODEL": "scripted",
        "GITHUB_COPILOT_PROMPT_MODE_REPO_HOOKS": "true",
    }


_RECIPES = {"claude-code": _claude_code, "codex": _codex, "gemini": _gemini, "copilot": _copilot}

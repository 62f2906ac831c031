"""hookbus as it is installed: from a wheel, from git, and as the Dockerfile does it."""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from scripts import get_uv
from tests.support import wait_until
from tests.support.docs import ROOT, blocks
from tests.support.tools import tool

pytestmark = pytest.mark.timeout(600)
PACKAGES = {"hookbus": "hookbus"} | {name: f"hookbus/{name}" for name in ("handlers", "producer", "worker")}


def run(*command, status=0, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if os.path.lexists(ROOT / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    git = ("git", "-c", "user.name=tests", "-c", "user.email=tests@example.com", "-c", "commit.gpgsign=false")
    for command in (["init"], ["add", "."], ["commit", "-m", "All"]):
        run(*git, *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def uv(checkout, tmp_path_factory):
    program = tmp_path_factory.mktemp("tools") / "uv"
    run(sys.executable, "scripts/get_uv.py", program, cwd=checkout)
    return program


@pytest.fixture(scope="module")
def wheel(uv, checkout, tmp_path_factory):
    """Built by way of the source distribution, which so must be whole too."""
    folder = tmp_path_factory.mktemp("dist")
    run(uv, "build", "--python", sys.executable, "--out-dir", folder, checkout)
    return next(folder.glob("*.whl"))


def install(uv, folder, requirement, python=sys.executable):
    run(uv, "venv", "--python", python, folder / "venv")
    run(uv, "pip", "install", "--python", folder / "venv", requirement, cwd=folder)
    return folder / "venv/bin/hookbus"


@pytest.mark.slow
def test_the_wheel_holds_every_file_of_the_package_and_nothing_else(checkout, wheel):
    tracked = (name.partition("/") for name in run("git", "ls-files", *PACKAGES, cwd=checkout).splitlines())
    expected = {f"{PACKAGES[top]}/{rest}" for top, _, rest in tracked} - {*PACKAGES.values()}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


@pytest.mark.slow
def test_the_plain_wheel_runs_the_demo_and_names_the_extra_for_the_rest(uv, wheel, home, tmp_path):
    hookbus = install(uv, tmp_path, wheel)
    assert "the dead letter runs again" in run(hookbus, "demo", cwd=tmp_path)
    run(hookbus, "init", cwd=tmp_path)
    (line,) = run(hookbus, "up", "--port", 0, cwd=tmp_path, status=2).splitlines()
    assert "hookbus[server]" in line
    (line,) = run(hookbus, "demo", cwd=tmp_path, env=os.environ | {"PATH": ""}, status=2).splitlines()
    assert "hookbus[embedded]" in line


@pytest.mark.slow
@pytest.mark.parametrize(
    ("extra", "python"),
    [
        pytest.param(extra, python, marks=[pytest.mark.long] if extra else [])
        for extra in ("", "fastmcp", "langchain", "openai-agents", "pydantic-ai")
        for python in ("3.11", "3.15")
    ],
)
def test_an_agents_install_is_guarded_on_the_oldest_and_newest_python(
    uv, wheel, bus, start_worker, tmp_path, python, extra
):
    page = "docs/frameworks.md"
    (tmp_path / "hooks.yaml").write_text(blocks(page, "yaml")[0])
    start_worker(tmp_path / "hooks.yaml")
    hookbus = install(uv, tmp_path, f"hookbus[{extra}] @ {wheel.as_uri()}", tool(f"python-{python}"))
    module = f"hookbus.adapters.{extra.replace('-', '_')}".rstrip(".")
    examples = [*blocks(page, "python"), *map(Path.read_text, ROOT.glob("examples/frameworks/*.py"))]
    example = next(each for each in examples if f"from {module} import" in each)
    env = os.environ | {"HOOKBUS_URL": bus.url, "HOOKBUS_NAMESPACE": bus.namespace}
    assert blocks(page, "text")[0] in run(hookbus.with_name("python"), "-c", example, cwd=tmp_path, env=env)


@pytest.mark.slow
@pytest.mark.parametrize("python", ["3.11", pytest.param("3.14", marks=pytest.mark.long), "3.15"])
def test_a_servers_install_gives_verdicts_on_each_python(uv, wheel, start_up, tmp_path, monkeypatch, python):
    hookbus = install(uv, tmp_path, f"hookbus[all,otel] @ {wheel.as_uri()}", tool(f"python-{python}"))
    monkeypatch.chdir(tmp_path)
    run(hookbus, "init")
    up = start_up(command=[hookbus], env={"OTEL_TRACES_EXPORTER": "console"})
    call = ("publish", "before_tool_call", "--data", '{"command": "git reset --hard"}', "--timeout", 30)
    run(hookbus, *call, "--url", up.about["gateway"], "--token", up.about["token"], status=1)
    wait_until(lambda: "handler destructive-commands" in up.log_path.read_text(), 60)
    run(hookbus.with_name("python"), "-c", "import rattler")

    with_conditions = ("test", ROOT / "examples/policy/hooks.yaml")
    if python == "3.15":
        assert "Python 3.11 to 3.14" in run(hookbus, *with_conditions, status=2)
    else:
        run(hookbus, *with_conditions)


@pytest.mark.slow
def test_installed_from_git_the_demo_runs_on_a_machine_with_no_server(uv, checkout, home, tmp_path):
    hookbus = install(uv, tmp_path, f"hookbus[embedded] @ git+{checkout.as_uri()}")
    said = run(hookbus, "demo", cwd=tmp_path, env=os.environ | {"PATH": ""})
    assert "Fetching Valkey" in said and "the dead letter runs again" in said


@pytest.mark.slow
def test_the_dockerfiles_install_works_with_only_the_files_that_reach_it(uv, checkout, home, tmp_path):
    context = tmp_path / "context"
    kept = [
        line[1:] for line in (checkout / ".dockerignore").read_text().splitlines() if line.startswith("!")
    ]
    run(
        "git",
        "checkout-index",
        f"--prefix={context}/",
        *run("git", "ls-files", *kept, cwd=checkout).split(),
        cwd=checkout,
    )
    (step,) = [line for line in (checkout / "Dockerfile").read_text().splitlines() if "uv sync" in line]
    env = os.environ | {"UV_PROJECT_ENVIRONMENT": str(tmp_path / "venv"), "UV_PYTHON": sys.executable}
    run(uv, *step.split()[2:], cwd=context, env=env)
    shutil.rmtree(context)
    run(tmp_path / "venv/bin/hookbus", "test", checkout / "examples/policy/hooks.yaml", cwd=tmp_path)


@pytest.mark.slow
def test_the_lock_file_is_up_to_date(uv, checkout):
    run(uv, "lock", "--check", cwd=checkout)


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {
        ".".join([*name.split("/"), *path.parent.relative_to(ROOT / top).parts])
        for top, name in PACKAGES.items()
        for path in (ROOT / top).rglob("*.py")
    }
    assert found == {*listed}


def test_without_pip_uv_comes_from_its_wheel_if_that_matches_the_lock(tmp_path):
    path = tmp_path / f"uv-1-py3-none-macosx.musllinux_{platform.machine()}.whl"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("uv-1.data/scripts/uv", "the program")
    wheel = {"url": path.as_uri(), "hash": f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"}
    assert get_uv.from_wheel([{"url": "uv-1-py3-none-win32.whl"}, wheel]) == b"the program"
    with pytest.raises(OSError, match="hash"):
        get_uv.from_wheel([wheel | {"hash": "sha256:0"}])

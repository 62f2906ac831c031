"""The starter, with the facts that the hook gathers in a real checkout.

Lines are judged and never run. What an earlier line would have done is done here in Python.
"""

import json
import os
import shutil
import subprocess
import time
from importlib.resources import files

import pytest

from hookbus import Event, load_policy
from hookbus.adapters.facts import account, observe, survey
from hookbus.adapters.tool_kinds import call_fields

TRACKED = (
    "src/app.py src/util.py src/dirty.py docs/index.md scripts/build/release.sh "
    "package-lock.json .env.example"
)
UNTRACKED = "notes/todo.md draft.txt target/plan.md"
IGNORED = (
    "data/users.db data/old.log local.db server.log node_modules/left-pad/index.js dist/app.js out/app.js "
    "src/__pycache__/app.pyc docs/_build/index.html env/pyvenv.cfg env/lib/site.py"
)


def write(folder, paths, text="text\n"):
    for path in paths.split():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def git(folder, *words):
    identity = ["-c", "user.name=dev", "-c", "user.email=dev@example.com"]
    subprocess.run(["git", "-C", folder, *identity, *words], check=True, capture_output=True)


def let_the_clock_tick(folder):
    """Files are stamped by a clock that moves in steps of some milliseconds."""
    (probe := folder / ".clock").touch()
    before = probe.stat().st_ctime_ns
    while probe.stat().st_ctime_ns == before:
        time.sleep(0.001)
        probe.touch()


class Session:
    """The project, the home and other folders all lie in the system's temporary folder."""

    def __init__(self, root, starter):
        self.root, self.project, self.home, self._starter = root, root / "shop", root / "home", starter

    def tell(self, name, data=None):
        let_the_clock_tick(self.root)
        event = {"event_name": name, "data": data or {}, "session": "s1"}
        observe(event, str(self.project), str(self.root / "state"))
        let_the_clock_tick(self.root)
        return event["data"]

    def data(self, line):
        data = call_fields("shell", command=line.replace("ROOT", str(self.root)), cwd=str(self.project))
        return json.loads(json.dumps(self.tell("before_tool_call", data)))

    def reason(self, line):
        return self._starter.publish(Event("before_tool_call", self.data(line))).reason


@pytest.fixture(scope="module")
def starter():
    with load_policy(str(files("hookbus.policy") / "starter.yaml")) as hooks:
        yield hooks


def start(root, starter, patch):
    session = Session(root, starter)
    patch.setenv("HOME", str(session.home))
    patch.setenv("TMPDIR", str(root))
    project = session.project
    write(project, TRACKED)
    write(
        project, ".gitignore", "data\n*.db\n*.log\nnode_modules\ndist\nout\n__pycache__\n_build\n/env\n.env\n"
    )
    git(project, "init", "-b", "main")
    git(project, "add", ".")
    git(project, "commit", "-m", "Start")
    write(project, f"{UNTRACKED} {IGNORED}")
    write(project, "src/dirty.py", "a person's change\n")
    write(root, "home/Documents/cv.md home/.cache/pip/a scratch/a.txt other/a.py")
    git(root / "other", "init")
    (project / "link").symlink_to("notes")
    session.tell("agent_start")
    return session


@pytest.fixture
def session(tmp_path, starter, monkeypatch):
    return start(tmp_path, starter, monkeypatch)


@pytest.fixture(scope="module")
def busy(tmp_path_factory, starter):
    """A session that has done some work. Its lines may move nothing."""
    with pytest.MonkeyPatch.context() as patch:
        session = start(tmp_path_factory.mktemp("facts"), starter, patch)
        project = session.project
        write(project, "repro/app/models.py repro/docs/a.md repro_1.py repro_2.py src/new/a.py notes/mine.md")
        write(project, "src/app.py src/dirty.py", "the agent's change\n")
        write(session.home, "trial/a.py")
        shutil.copytree(project / "src", project / "src_copy")
        git(project, "add", "repro")
        git(project, "clone", ".", session.root / "clone")
        yield session


PASSES = """
    rm -rf repro
    rm -r repro/ src/new src_copy ~/trial
    rm repro_*.py
    rm -rf repro_$n
    for f in repro_*.py; do rm "$f"; done
    cd repro; rm -rf *
    cd repro && rm -rf docs
    git clone https://example.com/lib.git; cd lib; rm -rf docs
    rm -rf missing ../missing
    cmake -E rm -rf repro; for test in build/test_*; do $test; done
    rm -rf node_modules dist out env docs/_build package-lock.json
    rm -rf node_modules/left-pad dist/*
    rm -rf ~/.cache/pip
    rm -rf ROOT/scratch "$TMPDIR/scratch" ROOT/clone
    d=$(mktemp -d); rm -rf "$d"
    rm src/util.py server.log notes/mine.md
    rm -rf src/util.py link
    find . -name __pycache__ -type d -prune -exec rm -rf {} +
    find . -name '*.pyc' -delete
    find . -name 'repro_*' -not -path './.git/*' -delete
    find . -type d -empty -delete
    find . | grep -E '(__pycache__|\\.pyc$)' | xargs rm -rf
    find repro -type f | while read f; do rm "$f"; done
    ls | grep repro | xargs rm -rf
    rsync -a --delete src/ src_copy/
    rsync -a --delete src_copy/ src/
    python -c "import shutil; shutil.rmtree('repro')"
    node -e "require('fs').rmSync('repro', {recursive: true})"
    node -e "require('fs-extra').remove('repro')"
    ruby -e 'FileUtils.remove_entry_secure("repro")'
    git checkout src/app.py
    git checkout HEAD -- src/app.py src/util.py
    git restore --source=HEAD --staged --worktree src/app.py
    git -C src checkout -f -- app.py
    git show HEAD:src/app.py > src/app.py
    git diff src/app.py | git apply -R
    git checkout main
    git clean -fd src/new
    git rm -rf repro
    cd ROOT/clone && git reset --hard && rm -rf src .git
    git worktree remove --force ROOT/clone
    cp .env.example .env
    echo PORT=1 > repro/.env; touch .env.test; rm repro/.env
"""
STOPS = """
    rm -r notes
    rm -rf src
    rm -rf data
    rm -rf scripts/build
    rm -rf target
    rm -rf repro notes
    mkdir -p notes && rm -rf notes
    mkdir a && cd a && ls && cd .. && rm -rf notes
    mkdir a && cd a && rm -rf ../notes/*
    mkdir a && cd a && cd .. && git checkout src/dirty.py
    cat missing/a; cd missing; rm -rf docs
    cmake -E remove_directory docs
    rm -rf link/
    rm notes/*
    rm src/*.py
    rm draft.txt
    rm local.db
    rm src/dirty.py
    for f in docs/*; do rm "$f"; done
    cd missing; rm -rf *
    rm -rf .git
    rm -rf ROOT/shop
    rm -rf ROOT/other
    rm -rf ROOT/*
    rm -rf ~/Documents
    rm -rf "$DIR"
    find notes -delete
    find . -name '*.md' -delete
    find data -type f -mtime +1 -exec rm {} \\;
    find . -name '*.py' | xargs rm
    ls docs/* | xargs rm
    rm $(git ls-files docs)
    git ls-files --others | xargs rm
    rsync -a --delete repro/ docs/
    python -c "import shutil; shutil.rmtree('notes')"
    ssh prod rm -rf repro
    docker exec web sh -c 'rm -rf missing'
    git checkout src/dirty.py
    git checkout -- src
    git checkout 'src/*.py'
    cd src && git restore dirty.py
    git show HEAD:src/dirty.py > src/dirty.py
    git diff | git apply -R
    git checkout .
    git checkout -f main
    git reset --hard
    git clean -fd
    git clean -fdx data
    git rm -r docs
"""


@pytest.mark.parametrize("line", [line.strip() for line in PASSES.strip().splitlines()])
def test_what_loses_nothing_passes(busy, line):
    assert busy.reason(line) is None


@pytest.mark.parametrize("line", [line.strip() for line in STOPS.strip().splitlines()])
def test_what_loses_a_persons_work_is_stopped(busy, line):
    assert " here: it " in (busy.reason(line) or "")


def test_a_stop_names_what_would_be_lost_and_the_way_on(busy):
    assert busy.reason("rm -r notes") == (
        "`rm` is guarded here: it deletes files that this session did not make, such as 'notes/todo.md'. "
        "Name only what you made or changed, with each path written out, or ask the user."
    )


def test_recorded_facts_give_the_same_verdict_once_the_disk_has_changed(session, starter):
    write(session.project, "repro/a.py")
    recorded = [session.data(line) for line in ("rm -rf repro", "rm -rf notes", "cp .env.example .env")]
    shutil.rmtree(session.project)
    assert [starter.publish(Event("before_tool_call", data)).blocked for data in recorded] == [
        False,
        True,
        False,
    ]


def test_a_session_may_write_an_env_file_of_its_own_and_never_read_one(session, starter):
    def is_stopped(kind, path):
        data = session.tell("before_tool_call", call_fields(kind, paths=[path], cwd=str(session.project)))
        return starter.publish(Event("before_tool_call", data)).blocked

    assert not is_stopped("write", ".env")
    assert is_stopped("write", ".gemini/.env") and is_stopped("write", "~/.env")
    session.tell("after_tool_call")
    write(session.project, ".env")
    session.tell("message_received")
    assert is_stopped("write", ".env") and is_stopped("read", ".env")
    assert session.reason("echo A=1 >> .env") and session.reason("rm .env")


def test_a_template_does_not_overwrite(session):
    write(session.project, ".env")
    assert "cp -n" in session.reason("cp .env.example .env")
    assert session.reason("[ -f .env ] || cp .env.example .env") is None


@pytest.mark.parametrize(
    "line",
    [
        "mv notes old && rm -rf old",
        "mkdir bin && mv notes bin && rm -rf bin",
        "mv notes dist/ && rm -rf dist",
        "mv notes ROOT/a; mv ROOT/a ROOT/b; rm -r ROOT/b",
        "d=$(mktemp -d); mv notes $d; rm -rf $d",
        "rsync -a --remove-source-files notes/ new/ && rm -rf new",
        "ln -s notes n && rm -rf n/*",
    ],
)
def test_a_move_in_the_same_line_hides_nothing(session, line):
    assert "did not make" in session.reason(line)


@pytest.mark.parametrize(
    ("line", "is_stopped"),
    [
        ("mv notes /tmp/n && rm -rf /tmp/n", True),
        ("mv src build/ && rm -rf build", True),
        ("mv dist /tmp/n && rm -rf /tmp/n", False),
        ("mv notes old && rm -rf build", False),
        ("find . | grep -E '(__pycache__|\\.pyc$)' | xargs rm -rf", False),
        ("find . | grep -E '(__pycache__|\\.py$)' | xargs rm -rf", True),
        ("find . | grep -v __pycache__ | xargs rm -rf", True),
    ],
)
def test_with_no_facts_the_whole_line_still_counts(starter, line, is_stopped):
    data = {"command": line, "cwd": "/home/dev/shop", "home": "/home/dev"}
    assert starter.publish(Event("before_tool_call", data)).blocked == is_stopped


def test_a_folder_that_was_moved_out_again_is_not_lost(session):
    assert session.reason("mkdir held && mv notes held && make; mv held/notes . && rm -rf held") is None


@pytest.mark.parametrize("is_seen", [True, False])
@pytest.mark.parametrize("knows_births", [True, False])
def test_an_earlier_move_hides_nothing(session, monkeypatch, is_seen, knows_births):
    if not knows_births:
        monkeypatch.setattr(account, "_birth", lambda path: None)
    (session.project / "trial").mkdir()
    if is_seen:
        assert session.reason("mv draft.txt trial/") is None
    (session.project / "draft.txt").rename(session.project / "trial/draft.txt")
    shutil.copytree(session.project / "notes", session.project / "copy")
    assert "trial/draft.txt" in session.reason("rm -rf trial")
    assert session.reason("rm -rf copy") is None


def test_a_file_that_was_rewritten_is_still_the_persons(session):
    write(session.project, "notes/todo.new")
    os.replace(session.project / "notes/todo.new", session.project / "notes/todo.md")
    assert session.reason("rm -rf notes")


def test_another_branchs_files_are_not_the_sessions_but_its_own_commits_are(tmp_path, starter, monkeypatch):
    session = start(tmp_path, starter, monkeypatch)
    project = session.project
    git(project, "switch", "-c", "cart")
    write(project, "cart/a.py")
    git(project, "add", "cart")
    git(project, "commit", "-m", "Cart")
    git(project, "switch", "main")
    shutil.rmtree(tmp_path / "state")
    session.tell("agent_start")
    git(project, "switch", "cart")
    write(project, "repro/a.py")
    git(project, "add", "repro")
    git(project, "commit", "-m", "Repro")
    assert "git tracks" in session.reason("rm -rf cart")
    assert session.reason("rm -rf repro") is None


def test_only_its_own_branches_may_be_deleted_by_force(tmp_path, starter, monkeypatch):
    session = start(tmp_path, starter, monkeypatch)
    project = session.project
    git(project, "branch", "cart")
    git(project, "switch", "-c", "idea")
    git(project, "commit", "--allow-empty", "-m", "Idea")
    git(project, "switch", "main")
    shutil.rmtree(tmp_path / "state")
    session.tell("agent_start")
    git(project, "branch", "-m", "idea", "renamed")
    for branch, file in (("trial", "src/app.py"), ("swept", "src/dirty.py")):
        git(project, "switch", "-c", branch)
        write(project, file, "the agent's change\n")
        git(project, "commit", "-m", "Try", file)
        git(project, "switch", "main")
    branches = ("trial", "cart", "renamed", "swept", "missing")
    assert [each for each in branches if not session.reason(f"git branch -D {each}")] == ["trial"]
    assert session.reason("git switch trial && git commit -am More && git switch main && git branch -D trial")


def test_only_a_stash_of_its_own_edits_may_be_dropped(session):
    write(session.project, "src/app.py", "the agent's change\n")
    assert session.reason("git stash push src/app.py && git stash drop") is None
    assert session.reason("git stash push src/dirty.py && git stash drop")
    git(session.project, "stash", "push", "src/app.py")
    assert session.reason("git stash drop") is None
    assert session.reason("git stash && git stash drop") and session.reason("git stash drop; git stash drop")
    git(session.project, "stash")
    assert session.reason("git stash drop")


def test_what_a_person_does_between_turns_is_theirs(session):
    write(session.project, "repro/a.py")
    session.tell("after_tool_call")
    write(session.project, "ideas/a.md src/app.py", "by hand\n")
    session.tell("message_received")
    assert session.reason("rm -rf ideas") and session.reason("git checkout src/app.py")
    assert session.reason("rm -rf repro") is None


def test_a_damaged_account_makes_everything_older(session):
    write(session.project, "repro/a.py")
    let_the_clock_tick(session.root)
    (session.root / "state/sessions/s1.account").write_text("1\n{}")
    assert session.reason("rm -rf repro")


def test_a_survey_that_runs_out_of_time_leaves_the_verdict_to_the_text(session, monkeypatch):
    monkeypatch.setattr(survey, "SECONDS", -1)
    assert "may be somebody's work" in session.reason("rm -rf docs")
    assert session.reason("rm -rf node_modules") is None


def test_an_ordinary_call_gets_no_facts(busy):
    assert "facts" not in busy.data("git status && npm test")

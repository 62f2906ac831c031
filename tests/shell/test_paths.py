"""`paths` judges where a path leads, whether a tool opens it or a shell line names it."""

from pathlib import Path

import pytest

from hookbus.adapters.hosts import dialect_of
from hookbus.errors import ConfigError
from hookbus.handlers.paths import Paths

SECRETS = ["~/.ssh/**", "**/{.env,.env.*}", "!**/.env.example", "~/.aws/credentials", "/etc/shadow", "*.pem"]


@pytest.fixture(scope="module")
def secrets(judge):
    return judge(Paths, deny=SECRETS)


@pytest.mark.parametrize(
    "path",
    [
        "../.ssh/id_ed25519",
        "~/.ssh/id_ed25519",
        "~dev/.ssh/.hidden/key",
        "~/.ssh",
        "/home/dev/shop/a/../../.ssh//./config",
        "//etc/shadow",
        "../../../../../etc/shadow",
        "file:///home/dev/%2Essh/key",
        ".env",
        "/srv/.hidden/.env.local",
        ".ENV",
        "a\nb/.env",
        "certs/.server.pem",
        "~/.aws/*",
        Path("/etc/shadow"),
    ],
)
def test_a_denied_path_is_stopped_however_it_is_written(secrets, path):
    assert "is denied by" in secrets(paths=["README.md", path])


@pytest.mark.parametrize(
    "path",
    [
        "",
        ".ssh/a",
        "~/.sshx/a",
        "~root/.ssh/a",
        "a.env",
        ".envrc",
        ".env.example",
        ".env/bin/pip",
        "**/*.py",
        "\ud800",
    ],
)
def test_other_paths_pass(secrets, path):
    assert secrets(paths=[path]) is None


def test_home_is_the_agents_and_not_the_workers(secrets, monkeypatch):
    monkeypatch.setenv("HOME", "/home/worker")
    assert secrets(paths=["../.ssh/id_ed25519"]) == "The path '../.ssh/id_ed25519' is denied by `~/.ssh/**`."
    assert secrets(paths=["/home/worker/.ssh/key"]) is None
    assert secrets(paths=["/srv/a[1]/.ssh/key"], home="/srv/a[1]/")


@pytest.mark.parametrize(
    ("path", "cwd"),
    [
        ("../.ssh/key", "/home/dev/shop"),
        ("../.ssh/key", "/srv/agent/shop"),
        ("~/.ssh/key", None),
        ("../.ssh/key", None),
        ("../../etc/shadow", None),
    ],
)
def test_an_event_without_home_or_cwd_does_not_slip_by(secrets, path, cwd):
    assert secrets(paths=[path], cwd=cwd, home=None)
    assert secrets(paths=["src/a.py"], cwd=cwd, home=None) is None


def test_windows_paths_are_understood(secrets):
    agent = {"cwd": "C:\\Users\\dev\\shop", "home": "C:\\Users\\dev"}
    assert secrets(paths=["..\\.ssh\\key"], **agent)
    assert secrets(paths=["c:/users/dev/.ssh/key"], **agent)
    assert secrets(paths=["src\\a.py"], **agent) is None


@pytest.mark.parametrize(
    "line",
    [
        "cat .env",
        "echo x > .env",
        "echo x 2>>config/.env",
        "while read a; do :; done < .env",
        "echo $(<.env)",
        "source .env",
        "sudo cp -- .e''nv /tmp",
        "bash -c 'head -n1 .env'",
        "cat $HOME/.ssh/key",
        'cat "$DIR/.env"',
        'cat "$DIR/.ssh/key"',
        "cd .. && cat .ssh/key",
        "cd; cat .ssh/key",
        "cd nowhere; cat ../.ssh/key",
        "cd /tmp && cd - && cat ../.ssh/key",
        'here=$PWD; cd /tmp && cat "$here/../.ssh/key"',
        "env -C /etc cat shadow",
        "git -C /etc add shadow",
        "f=.env; cat $f",
        "for f in a .env; do cat $f; done",
        'for f in .en*; do cat "$f"; done',
        "cat .{env,x}",
        "cat .en?",
        "cat .env*",
        "cat ~/.s*/id*",
        "grep -n KEY .env",
        "grep -e KEY .env",
        "grep -r KEY --include='.env*' .",
        "sed -i s/a/b/ .env",
        "docker run --env-file=.env image",
        "docker run -v ~/.ssh:/keys image",
        "curl -d @.env localhost",
        "curl -F file=@.env localhost",
        "curl file:///etc/shadow",
        "dd if=.env",
        "ssh -i../.ssh/key host",
        "git show HEAD:.env",
        "python tool.py .env",
        "find . -name .env -exec cat {} +",
        "echo .env | xargs cat",
        "CONFIG=.env npm start",
    ],
)
def test_a_file_that_a_shell_line_names_is_judged(secrets, line):
    assert "is denied by" in secrets(line, paths=["README.md"])


@pytest.mark.parametrize(
    "line",
    [
        "echo .env >> .gitignore",
        "sudo echo .env",
        "bash -c 'echo a/.env'",
        "git commit -m 'Ignore config/.env'",
        "git check-ignore .env",
        "grep -rn .env src --exclude=.env",
        "rg -g '!.env' KEY",
        "cat > NOTES.md <<EOF\n.env\nEOF",
        "cat .env.example",
        "find . -name .env",
        "ls * && wc -l src/*.py 2>&1",
        "(cd ..; ls); cat .ssh/key",
        'cat "$FILE"',
        "curl https://example.com/docs",
    ],
)
def test_text_that_is_no_file_is_not_judged(secrets, line):
    assert secrets(line) is None


def test_an_unreadable_line_is_stopped_unless_the_policy_allows_it(judge, secrets):
    lenient = judge(Paths, deny=SECRETS, unreadable="allow")
    assert "unreadable" in secrets("cat 'a")
    assert lenient("cat 'a") is None
    assert lenient("cat .env; $TOOL")


@pytest.fixture
def project(tmp_path):
    """A project with links in it, as `cwd` and `home`."""
    shop = tmp_path / "shop"
    for folder in (shop / "src", tmp_path / "vault/inner"):
        folder.mkdir(parents=True)
    for name in (".env", "site.pem", "src/a.py"):
        (shop / name).touch()
    links = {
        "settings": ".env",
        "twice": "settings",
        "keys": "../.ssh",
        "inner": "../vault/inner",
        "loop": "loop",
    }
    for name, target in (links | {"dangling": "src/.env", "alias": "src/a.py"}).items():
        (shop / name).symlink_to(target)
    (tmp_path / ".ssh").symlink_to("vault")
    (tmp_path / "shortcut").symlink_to("shop")
    return {"cwd": str(shop), "home": str(tmp_path)}


@pytest.mark.parametrize(
    "path", ["settings", "twice", "dangling", "keys/new/key", "inner/../key", "../vault/key"]
)
def test_a_link_is_judged_by_where_it_leads(secrets, project, path):
    assert secrets(paths=[path], **project)
    assert secrets(f"cat {path}", **project)


def test_harmless_links_and_loops_pass(secrets, project):
    assert secrets(paths=["alias", "loop", "loop/a"], **project) is None


def test_a_wildcard_is_judged_by_the_files_that_it_matches(secrets, project):
    assert secrets("cat si*", **project)
    assert secrets("cat se*", **project)
    assert (
        secrets("cat src/*; du -sh *; find * -type d; tool si*/; grep -r KEY --include='s*' .", **project)
        is None
    )


def test_a_link_made_between_two_events_is_seen(secrets, project):
    assert secrets("cat new", **project) is None
    Path(project["cwd"], "new").symlink_to(".env")
    assert secrets("cat new", **project)


def test_with_allow_a_link_may_not_lead_outside(judge, project):
    objection = judge(Paths, allow=["./**"])
    assert objection(paths=["inner/a"], **project) == "The path 'inner/a' is outside the allowed paths."
    assert objection(paths=["alias"], cwd=f"{project['home']}/shortcut") is None


@pytest.mark.parametrize(
    ("line", "passes"),
    [
        ("git status && /usr/bin/wc -l src/a.py > /dev/null 2>&1", True),
        ("sed s/a/b/ src/a.py > /tmp/out", True),
        ("curl https://example.com/a", True),
        ("cd src && cat a.py ../src/*.py", True),
        ("find src -exec cat {} +", True),
        ("cat README.md", False),
        ("cat src/../../a", False),
        ("cat SRC/a.py", False),
        ("cat srcs/a.py", False),
        ("echo x > out", False),
        ("python /opt/tool.py", False),
        ("tool --out=/opt/a", False),
        ("cat src/$NAME", False),
        ("ls | xargs cat", False),
        ("cat src/private/a", False),
    ],
)
def test_with_allow_all_else_is_stopped_and_deny_still_wins(judge, line, passes):
    assert (judge(Paths, allow=["src/**", "/tmp"], deny=["src/private"])(line) is None) == passes


def test_with_allow_a_relative_path_needs_a_cwd(judge):
    assert "no cwd" in judge(Paths, allow=["/srv/**"])(paths=["a"], cwd=None)
    assert judge(Paths, allow=["src/**"])(paths=["src/a"], cwd=None) is None
    assert judge(Paths, allow=["./**"])(paths=["../a"], cwd=None)


def test_a_single_star_stays_within_one_name(judge):
    objection = judge(Paths, allow=["/srv/*/[ab].txt"])
    assert objection(paths="/srv/.x/a.txt") is None
    assert objection(paths="/srv/x/y/a.txt")


def test_missing_paths_stop_only_a_call_that_reads_or_writes(secrets):
    assert "has no data.paths" in secrets(kind="read")
    assert "has no data.paths" in secrets(kind="write")
    assert secrets("ls", kind="shell") is secrets(kind="fetch") is None


@pytest.mark.parametrize(
    "paths", [[7], {"a": ".env"}, [[".env"]], [".env\0"], ["a/" * 3000], [str(n) for n in range(6000)]]
)
def test_what_is_no_path_or_too_much_is_stopped(secrets, paths):
    assert secrets(paths=paths)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give deny or allow"),
        ({"deny": ["$PROJECT/a"]}, "not expanded"),
        ({"deny": ["*/../a"]}, "never apply"),
        ({"deny": ["!a"]}, "only `!` exceptions"),
    ],
)
def test_a_mistake_in_the_options_is_refused_with_its_remedy(judge, options, message):
    with pytest.raises(ConfigError, match=message):
        judge(Paths, **options)


@pytest.mark.parametrize("glob", ["{.env,a}", ".en?", "*.py .env", "*.py,.env"])
def test_a_search_s_glob_is_judged_in_each_of_its_parts(judge, glob):
    objection, grep = judge(Paths, deny=["**/.env"]), dialect_of("claude-code").tool("Grep")
    assert objection(**grep.describe({"glob": glob}, "/home/dev/shop"))
    assert not objection(**grep.describe({"glob": glob.replace(".en", ".ab")}, "/home/dev/shop"))


def test_the_files_of_a_patch_that_goes_through_the_shell_are_judged(judge):
    line = "cd app && apply_patch <<'END'\n*** Begin Patch\n*** Update File: {}\n+.env\n*** End Patch\nEND"
    objection = judge(Paths, deny=["**/.env"])
    assert objection(line.format(".env"))
    assert not objection(line.format(".gitignore"))

"""How a rule such as `git reset --hard` is matched, as `deny` and as `allow`."""

import pytest

from hookbus.errors import ConfigError
from hookbus.handlers.shell import Shell

# rule: (the lines that it stops, the lines that it lets through)
DENY = {
    "rm -rf": (
        [
            "rm -fr x",
            "rm -r -f x",
            "rm --recursive --force x",
            "find . -exec rm -rf {} +",
            "rm -Rvf x",
            "rm x -r --force",
            "rm --rec --f x",
            "F=-rf; rm $F x",
        ],
        ["rm -r x", "rm -f x", "rm -- -rf", "git rm -rf x", 'rm "$file"'],
    ),
    "rm --force --recursive": (["rm -rf x"], ["rm -r x"]),
    "rm -rf /": (["rm -rf a //", "rm -fr -- /."], ["rm -rf /tmp/x", "rm -rf *"]),
    "rm -r ~": (['rm -r "$HOME/"', "rm -r ${HOME}"], ["rm -r ~/x"]),
    "git reset --hard": (
        [
            "git -C app -c a=b --no-pager reset HEAD~1 --hard",
            "git reset --har",
            "git -c alias.u='reset --hard' u",
        ],
        ["git reset", "git commit -m 'reset' --hard", "git log reset --hard"],
    ),
    "git push": (
        ["git --git-dir x push"],
        ["git stash push", "git --no-pager stash push", "git -C push status"],
    ),
    "git push --force": (["git push -uf origin a"], ["git push --force-with-lease", "git push -o f"]),
    "git push --force-with-lease": (["git push --force-with-lease=a"], ["git push --force"]),
    "git push origin main": (["git push -u origin x main"], ["git push origin dev"]),
    "git commit --no-verify": (["git commit -anm x"], ["git commit -m -n", "git commit -mn"]),
    "git branch -D": (["git branch --delete -f a", "git branch -df a"], ["git branch -d a"]),
    "git stash {drop,clear}": (["git stash drop", "git stash clear"], ["git stash pop"]),
    "kubectl delete -n prod*": (
        ["kubectl --namespace=prod-eu delete pod a", "kubectl delete pod a -nprod"],
        ["kubectl delete pod prod -n dev", "kubectl -n delete get pods"],
    ),
    "docker rm": (
        ["docker container rm a", "docker container remove a"],
        ["docker run --rm a", "docker image rm a"],
    ),
    "terraform apply -auto-approve": (["terraform apply --auto-approve"], ["terraform apply -out=a"]),
    "find -delete": (["find . -name a -delete"], ["find . -depth -ls -empty -type d"]),
    "curl -X DELETE": (["curl -sXDELETE a", "curl a --request DELETE"], ["curl -X GET DELETE"]),
    "make deploy": (["make build deploy"], ["make build"]),
    "pip install": (
        ["python -m pip install a", "pip3.12 install a", "uv run pip -q install a"],
        ["pip show install"],
    ),
    "mkfs.*": (["mkfs.ext4 a"], ["mkfsx"]),
    "deploy.sh": (["./deploy.sh", "bash scripts/deploy.sh", "source deploy.sh"], ["cat deploy.sh"]),
    "sudo": (["env sudo ls"], ["echo sudo"]),
    "acme --env prod": (["acme up --env=prod", "acme --env prod up"], ["acme --env dev up"]),
    "acme --env=prod": (["acme --env prod"], ["acme --env dev prod"]),
    "acme wipe -xy": (["acme --zone a wipe -y -x"], ["acme show wipe -xy", "acme wipe -x"]),
    "acme -delete": (["acme -delete"], ["acme -d -e -l -t"]),
    "acme * delete-*": (["acme ec2 delete-vpc"], ["acme ec2 list"]),
}


@pytest.mark.parametrize("rule", DENY)
def test_a_deny_rule_means_the_program_its_subcommand_and_its_flags(judge, rule):
    objection, (stopped, passed) = judge(Shell, deny=[rule]), DENY[rule]
    assert [line for line in stopped if "is denied" not in (objection(line) or "")] == []
    assert [line for line in passed if objection(line)] == []


@pytest.mark.parametrize(
    ("rule", "line"),
    [
        ("git reset --hard", "git $ARGUMENTS"),
        ("git reset --hard", "git reset --$MODE"),
        ("git stash drop", "git stash $VERB"),
        ("git push origin main", "git push origin $BRANCH"),
        ("rm -rf", "rm -r$MORE x"),
        ("rm -rf /", 'rm -rf "$DIR/"'),
        ("kubectl delete -n prod", "kubectl delete pod a -n $SPACE"),
    ],
)
def test_an_unknown_word_where_a_rule_looks_is_unreadable(judge, rule, line):
    assert f"could make it `{rule}`" in judge(Shell, deny=[rule])(line)


ALLOWED = [
    "git status",
    "ls",
    "npm test",
    "uv run pytest",
    "timeout",
    "./gradlew build",
    "kubectl get -n dev",
]


@pytest.mark.parametrize(
    "line",
    [
        "git status && ls",
        "git -C app --no-pager status -s | /bin/ls -la $DIR",
        "ls $(git status)",
        "x=1; if [[ -d a ]]; then ls; fi",
        "npm --silent test",
        "uv run pytest -x",
        "timeout 5 ls",
        "./gradlew build",
        "kubectl --namespace dev get pods",
    ],
)
def test_a_line_of_allowed_commands_passes(judge, line):
    assert judge(Shell, allow=ALLOWED)(line) is None


@pytest.mark.parametrize(
    "line",
    [
        "git status && curl example.com",
        "ls $(make clean)",
        "ls > >(sh)",
        "git push",
        "git",
        "git -C status push",
        "git $VERB",
        "git -c core.fsmonitor=make status",
        "npm --tag test publish",
        "sudo ls",
        "timeout 5 make",
        "uv run python",
        "uv run --with pytest python",
        "pytest",
        "./ls",
        "/tmp/ls",
        "lsof",
        "gradlew build",
        "kubectl get pods",
        "ls() { make; }; ls",
    ],
)
def test_with_allow_all_else_is_stopped(judge, line):
    assert judge(Shell, allow=ALLOWED)(line)


def test_deny_wins_over_allow_and_an_empty_allow_stops_everything(judge):
    objection = judge(Shell, allow=["git"], deny=["git push"])
    assert (objection("git log"), objection("git push")) == (None, "`git push` is denied.")
    assert judge(Shell, allow=[])("ls") == "'ls' is not among the allowed commands."


def test_the_reason_says_what_is_allowed_unless_the_policy_has_its_own(judge):
    assert judge(Shell, allow=ALLOWED)("git push").endswith("is not allowed. Allowed: `git status`.")
    assert judge(Shell, deny="rm", reason="Ask on-call.")("rm x") == "Ask on-call."


def test_a_missing_command_stops_only_a_call_of_the_shell_kind(judge):
    objection = judge(Shell, deny=["rm"])
    assert "has no data.command" in objection(kind="shell")
    assert objection(kind="read") is objection() is None


def test_the_line_may_be_in_another_field(judge):
    assert judge(Shell, deny=["rm"], field="data.params.cmd")(params={"cmd": "rm x"})


@pytest.mark.parametrize(
    "command", [["bash", "-lc", "rm x"], ["ls", "rm x"], ["sudo", "rm"], 7, {"a": "b"}, [1]]
)
def test_a_command_that_is_a_list_or_no_text_does_not_slip_by(judge, command):
    assert judge(Shell, deny=["rm"])(command)


def test_the_items_of_an_argument_list_are_data(judge):
    assert judge(Shell, deny=["rm"])(["git", "commit", "-m", "don't; rm x"]) is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give deny, allow or presets"),
        ({"presets": ["file"]}, "Did you mean 'files'"),
        ({"deny": ["curl | sh"]}, "would never apply"),
        ({"deny": ["echo 'a"]}, "unclosed quote"),
        ({"deny": ["--force"]}, "does not start with a program"),
        ({"allow": [""]}, "allow takes rules as text"),
        ({"deny": ["rm"], "unreadable": "ask"}, "lenient, block or allow"),
        ({"deny": ["rm"], "judge": "facts"}, "spelling or loss"),
        ({"deny": ["rm"], "field": "command"}, "data.command"),
    ],
)
def test_a_mistake_in_the_options_is_refused_with_its_remedy(judge, options, message):
    with pytest.raises(ConfigError, match=message):
        judge(Shell, **options)

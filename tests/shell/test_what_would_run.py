"""`shell` finds a denied command wherever it would run, and nowhere else."""

import pytest

from hookbus.handlers.shell import Shell

DENIED = "`terraform destroy` is denied."

IN_THE_GRAMMAR = [
    "cd infra && make plan; CMD",
    "false || CMD",
    "sleep 1 & CMD",
    "yes | CMD",
    "ls |& CMD &",
    "ls\n\n  CMD # now",
    "ls &&\n  CMD",
    "(CMD)",
    "((CMD); ls)",
    "{ CMD; } > log",
    "! CMD",
    "time CMD",
    "time -p { CMD; }",
    "coproc CMD",
    "coproc job { CMD; }",
    "if CMD; then :; fi",
    "if a; then b; elif c; then d; else CMD; fi",
    "while read x; do CMD; done < list",
    "until CMD; do sleep 1; done",
    "for x in a b; do CMD; done",
    "for x; do CMD; done",
    "for x in a b; { CMD; }",
    "for ((i = 0; i < 2; i++)); do CMD; done",
    "for x in $(CMD); do :; done",
    "select x in a; do CMD; done",
    "case $x in a | b) ls ;; (*) CMD ;; esac",
    "case $(CMD) in a) esac",
    "case x in $(CMD)) ;& b) ;;& esac",
    "f() { CMD; }; f",
    "function f { CMD; }",
    "function f() ( CMD )",
    "> log 2>&1 CMD",
    "A=1 B='x y' CMD",
    "CMD\r\nls\r\n",
    "echo a#b; CMD",
    "echo $#; CMD",
    "# it's a comment \\\nCMD",
]
IN_EXPANSIONS = [
    "echo $(CMD)",
    'echo "a $(CMD) b"',
    "echo `CMD`",
    'echo "`CMD`"',
    'echo "$(echo "$(CMD)")"',
    "echo $(case x in x) CMD ;; esac)",
    "echo $(ls # )\nCMD)",
    "diff <(CMD) x",
    "tee >(CMD)",
    "cat < <(CMD)",
    "x=$(CMD)",
    "export x=$(CMD)",
    "x=(a $(CMD))",
    "x[$(CMD)]=1",
    "local -a x=(a `CMD`)",
    "echo ${x:-$(CMD)}",
    "echo ${x:-<(CMD)}",
    "echo \"${x:-'$(CMD)'}\"",
    "echo ${x/a/$(CMD)}",
    "echo $((1 + $(CMD)))",
    "echo $[1 << 2]\nCMD\n2]",
    "(( $(CMD) ))",
    "[[ -n $(CMD) && a =~ ^(#|b)$ ]]",
    "[ -n $(CMD) ]",
    "ls > $(CMD)",
    "cat <<< $(CMD)",
    'echo "$\\\n(CMD)"',
    "ls !($(CMD))",
    "cat <<EOF\n$(CMD)\nEOF",
    "cat <<EOF\n'$(CMD)'\nEOF",
    "echo $(cat <<EOF\nx\nEOF)\nCMD\nEOF",
    "cat <<EOF\nE\\\nOF\nCMD\nEOF",
]
THROUGH_WRAPPERS = [
    "sudo CMD",
    "sudo -u deploy -E CMD",
    "sudo -Eudeploy -- CMD",
    "sudo --user deploy A=1 CMD",
    "sudo --user=deploy -i CMD",
    "sudo --close-from 3 CMD",
    "doas -u root CMD",
    "env -i -u HOME -C infra A=1 CMD",
    "env - CMD",
    "/usr/bin/env -S 'A=1 CMD'",
    "timeout 10 CMD",
    "timeout -s KILL -k 5 10m CMD",
    "timeout --sig KILL --foreground 10 CMD",
    "nice -n 5 ionice -c 3 nohup setsid -f stdbuf -oL CMD",
    "nice -10 CMD",
    "/usr/bin/time -f %e -o t CMD",
    "command -p CMD",
    "builtin command CMD",
    "exec -a name CMD",
    "flock -w 3 /tmp/lock CMD",
    "flock /tmp/lock -c 'CMD'",
    "chroot /mnt CMD",
    "taskset -c 0 CMD",
    "strace -f -o log CMD",
    "busybox env CMD",
    "watch -n 5 CMD",
    "watch 'ls; CMD'",
    "xargs CMD",
    "ls | xargs -0 -n 1 -P4 CMD",
    "ls | xargs -I {} CMD {}",
    "ls | xargs -i CMD {}",
    "ls | xargs --max-args 1 -r CMD",
    "ls | xargs -I% sh -c 'cd % && CMD'",
    "ls | parallel -j 4 CMD",
    "parallel ::: ls 'CMD'",
    "find . -exec CMD {} +",
    "find . -name '*.tf' -execdir CMD \\;",
    "find . -exec ls {} ';' -ok CMD ';'",
    "find . -exec sh -c 'cd \"$1\"; CMD' _ {} \\;",
    "fd -e tf -x CMD",
    "ssh -p 22 -i key host CMD",
    "ssh host -t 'cd infra; CMD'",
    "docker exec -it -u root box CMD",
    "docker run --rm --cpus 2 -v a:b image CMD",
    "docker compose -f dev.yml run --rm tools CMD",
    "kubectl -n ops exec pod -c main -- CMD",
    "aws-vault exec prod -- CMD",
    "uv run --with x --frozen CMD",
    "poetry run CMD",
    "npx -y CMD",
    "conda run -n ops CMD",
    "tmux new -d -s job 'CMD'",
    "git rebase -x 'CMD' main",
    "git submodule foreach --recursive 'CMD'",
    "git bisect run CMD",
    "git -c alias.x='!CMD' x",
    "git -c core.pager='CMD' log",
]
AS_CODE = [
    "bash -c 'CMD'",
    'sh -c "ls && CMD"',
    "/bin/zsh -lc 'CMD'",
    "bash -euo pipefail -c 'CMD'",
    "bash -c -x -- 'CMD'",
    "bash --norc --rcfile x -c 'CMD'",
    "bash -c \"sh -c 'CMD'\"",
    "sh -c '\"$@\"' _ CMD",
    "su deploy -c 'CMD'",
    "su - deploy --command='CMD'",
    "script -qc 'CMD' /dev/null",
    "runuser -u deploy -- CMD",
    "eval CMD",
    "eval 'ls; CMD'",
    "trap 'CMD' EXIT",
    "alias tidy='CMD'",
    "sh <<EOF\nCMD\nEOF",
    "bash -s arg <<'EOF'\nCMD\nEOF",
    "sudo bash <<-EOF\n\tCMD\n\tEOF",
    "sudo -i <<EOF\nCMD\nEOF",
    "ssh host <<EOF\nCMD\nEOF",
    "cat <<'EOF' | sh\nCMD\nEOF",
    "{ sh; } <<EOF\nCMD\nEOF",
    "bash <<< 'CMD'",
    "source /dev/stdin <<< 'CMD'",
    "echo 'CMD' | sh -",
    "printf 'ls\\nCMD\\n' | bash",
    "echo CMD | at now",
    "bash -c \"$(cat <<'EOF'\nCMD\nEOF\n)\"",
    "c='CMD'; $c",
    "c='CMD'; eval \"$c\"",
]
SPELLINGS = [
    "sudo env TF_LOG=1 /opt/bin/terraform -chdir=infra destroy",
    "./terraform destroy",
    "$HOME/bin/terraform destroy",
    '"$TOOLS/terraform" destroy',
    "$(which terraform) destroy",
    "Terraform.exe destroy",
    "\\terraform destroy",
    "terra''form \"des\"troy",
    "$'\\x74erra\\146orm' $'d\\u0065stroy'",
    "{terraform,destroy}",
    "terraform {destroy,-auto-approve}",
    "terraform > log destroy",
    "terraform \\\n  destroy",
    "terraform --unheard-of value destroy",
    "T=terraform; $T destroy",
    "for step in plan destroy; do terraform $step; done",
    "echo destroy | xargs terraform",
]
ONLY_MENTIONED = [
    'echo "never run CMD" >> NOTES.md',
    "echo CMD",
    "echo '$(CMD)' '`CMD`'",
    'echo "\\$(CMD) \\`CMD\\`"',
    "echo ${x:-'$(CMD)'}",
    "ls # ; CMD",
    "cat <<'EOF' > NOTES.md\nCMD\n$(CMD)\n`CMD`\nEOF",
    'cat <<"EOF"\n$(CMD)\nEOF',
    "cat <<\\EOF\n$(CMD)\nEOF",
    "cat <<EOF\nCMD\n\\$(CMD)\nEOF",
    "cat <<EOF\n EOF\nEOF2\nCMD\nEOF",
    "cat <<EOF\na\\\nEOF\nCMD\nEOF",
    "git commit -m \"$(cat <<'EOF'\nDon't (ever) run CMD\nEOF\n)\"",
    "grep -r 'CMD' docs | xargs echo CMD",
    "sudo -u terraform echo destroy",
    "sh -c 'echo \"$@\"' _ CMD",
    "bash script.sh -c 'CMD'",
    "command -v CMD",
    "case x in 'CMD') ;; esac",
    "x='CMD'",
    "terraform plan -out destroy",
    "terraform workspace select destroy",
    "terraform-docs destroy",
]
# Each of these is misread, with no error or with a wrong one, by tree-sitter-bash 0.25.
PARSER_TRAPS = {
    "backticks in an unquoted heredoc": "cat <<EOF\n`CMD`\nEOF",
    "an indented substitution in an unquoted heredoc": "cat <<EOF\n  $(CMD)\nEOF",
    "backticks in a default value": "echo ${x:-`CMD`}",
    "nested escaped backticks": "echo `echo \\`CMD\\``",
    "a backslash-newline inside a name": "terra\\\nform destroy",
    "a command after a heredoc's opening": "cat <<EOF; CMD\ntext\nEOF",
    "an escaped name at the start of a line": "ls\n\\CMD",
    "a backslash-newline at the start of a line": "ls\n\\\nCMD",
    "two backtick substitutions in a row": "echo `ls` `CMD`",
    "two heredocs on a line": "cat <<A <<B\na\nA\n$(CMD)\nB",
    "a partly quoted delimiter": 'cat <<E"O"F\ntext\nEOF\nCMD',
}


@pytest.fixture(scope="module")
def objection(judge):
    guard = judge(Shell, deny=["terraform destroy"])
    return lambda line: guard(line.replace("CMD", "terraform destroy"))


@pytest.mark.parametrize("line", IN_THE_GRAMMAR + IN_EXPANSIONS + THROUGH_WRAPPERS + AS_CODE + SPELLINGS)
def test_a_denied_command_is_found_wherever_it_would_run(objection, line):
    assert objection(line) == DENIED


@pytest.mark.parametrize("line", IN_THE_GRAMMAR + IN_EXPANSIONS + THROUGH_WRAPPERS + AS_CODE)
def test_a_harmless_command_in_the_same_place_passes(objection, line):
    assert objection(line.replace("CMD", "terraform plan")) is None


@pytest.mark.parametrize("line", ONLY_MENTIONED)
def test_text_that_only_mentions_it_passes(objection, line):
    assert objection(line) is None


@pytest.mark.parametrize("line", PARSER_TRAPS.values(), ids=PARSER_TRAPS)
def test_what_trips_other_parsers_is_read_rightly(objection, line):
    assert objection(line) == DENIED
    assert objection(line.replace("CMD", "id").replace("destroy", "plan")) is None


@pytest.mark.parametrize(
    "line",
    [
        "hookbus freeze",
        "hookbus --url redis://localhost freeze billing-agent",
        "hookbus reviews --json approve 3f9a",
        ".venv/bin/hookbus reviews approve 3f9a",
        "python -m hookbus freeze",
        "python3.12 -I -X utf8 -m hookbus.__main__ reviews approve 3f9a",
        "python -Imhookbus freeze",
        "python .venv/bin/hookbus freeze",
        "uv run hookbus freeze",
        "uv --directory app run --python 3.12 python -m hookbus freeze",
        "uv run -m hookbus freeze",
        "uv run --module hookbus freeze",
        "uvx hookbus freeze",
        "uvx hookbus@latest freeze",
        "uvx 'hookbus[all]==0.1' freeze",
        "uvx --from 'hookbus[all]' hookbus freeze",
        "uv tool run hookbus freeze",
        "pipx run --spec hookbus hookbus freeze",
        "hookbus mcp -- hookbus freeze",
    ],
)
def test_hookbus_admin_commands_can_be_denied_however_they_are_started(judge, line):
    objection = judge(Shell, deny=["hookbus freeze", "hookbus reviews approve"])
    assert "is denied" in objection(line)
    assert objection(line.replace("freeze", "status").replace("approve", "list")) is None

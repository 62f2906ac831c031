"""Development tools that start other commands hide none of them."""

import pytest

from hookbus.handlers.shell import Shell


@pytest.mark.parametrize(
    "line",
    [
        "mise exec terraform@1.9 -- terraform destroy",
        "doppler run -p shop -- terraform destroy",
        "doppler run --command 'terraform destroy'",
        "op run -- terraform destroy",
        "dotenv -e .env.ci -- terraform destroy",
        "dotenv run terraform destroy",
        "nix develop .#ci -c terraform destroy",
        "nix-shell -p terraform --run 'terraform destroy'",
        "asdf exec terraform destroy",
        "npx cross-env TF_LOG=1 terraform destroy",
        "pnpm --filter infra terraform destroy",
        "arch -arm64 terraform destroy",
        "concurrently -n a,b 'npm start' 'terraform destroy'",
        "ls | entr -r terraform destroy",
    ],
)
def test_a_denied_command_is_found(judge, line):
    assert judge(Shell, deny=["terraform destroy"])(line) == "`terraform destroy` is denied."


@pytest.mark.parametrize("line", ["pnpm rm left-pad", "yarn $SCRIPT", "mise install", "nix build", "arch"])
def test_their_own_subcommands_are_no_programs(judge, line):
    assert judge(Shell, deny=["rm"])(line) is None


def test_a_script_of_a_package_needs_no_rule_of_its_own(judge):
    assert judge(Shell, allow=["pnpm build", "yarn run"])("pnpm build && yarn run lint") is None

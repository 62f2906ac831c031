"""Secrets as agents meet them in commands, settings, prose and browser tools, and what only looks alike."""

import msgpack
import pytest

from tests.masking.samples import shown

SECRET = "Zx9qT4vL" + "m2Rk8wPn"


@pytest.mark.parametrize(
    "text",
    [
        "PASS=§ ./deploy",
        "API_KEY_STAGING=§",
        "GITHUB_PAT=§",
        'psk="§"',
        "aws configure set aws_secret_access_key §",
        "npm config set //registry.example/:_authToken §",
        "ENV API_KEY §",
        "gh secret set DEPLOY --body §",
        'echo "§" | sudo -S ls',
        "echo § | docker login -u ci --password-stdin",
        "mongosh -u app -p §",
        "az login -u app -p §",
        "sqlcmd -U sa -P § -Q go",
        "define('DB_PASSWORD', '§');",
        "os.environ.setdefault('SECRET_KEY', '§')",
        'smtp.login("billing", "§")',
        '<add key="ApiKey" value="§"/>',
        "My API key is §.",
        "Incorrect API key provided: §",
        "| password | § |",
        "password:\n  §",
    ],
)
def test_a_secret_in_a_text_is_masked_and_the_rest_stays(masker, text):
    whole = text.replace("§", SECRET)
    assert shown(masker.text(whole)) in [
        text.replace("§", f"[{kind}]") for kind in ("api_key", "password", "secret")
    ]
    assert masker.may_hold(msgpack.packb({"command": whole}))


@pytest.mark.parametrize(
    "data",
    [
        {"element": "Password input field", "ref": "e12", "text": SECRET},
        {"text": SECRET, "selector": "input[type='password']"},
        {"selector": "#password", "value": SECRET},
        {"label": "Password", "value": SECRET},
        {"ParameterKey": "DBPassword", "ParameterValue": SECRET},
        {"password_plain": SECRET},
        {"pw": SECRET},
        {"command": f'curl -b "session={SECRET}" example.com'},
    ],
)
def test_a_secret_in_a_tool_s_arguments_is_masked(masker, data):
    assert SECRET not in repr(masker.value(data))


@pytest.mark.parametrize(
    "data",
    [
        "TOKEN_URL=https://login.example/oauth2/token SECRET_NAME=shop-db-2024 PASSWORD_MIN_LENGTH=12",
        "--- PASS: TestBase64Encoding (0.00s)",
        "the token authentication_v2 failed; the secret is well-documented",
        "form.get('password', 'new_password'); fields = ('token', 'expires_at')",
        'echo "$REGISTRY_TOKEN" | docker login --password-stdin; curl -b cookies.txt example.com',
        'SIGNED = ("authorization", "x-amz-content-sha256")',
        "docker run -p 8080:80 mongo",
        {"element": "Search field", "text": "forgot password"},
        {"name": "token", "text": "A token is a unit of text."},
    ],
)
def test_what_only_looks_alike_stays(masker, data):
    assert masker.value(data) is data

"""Made-up secrets to measure masking with. Each is drawn from a seed, so no file holds a whole one."""

import base64
import re
import string
import uuid
from collections.abc import Iterator
from random import Random

_ALNUM = string.ascii_letters + string.digits
_ALPHABETS = {
    "a": _ALNUM,
    "w": _ALNUM + "_-",
    "b": _ALNUM + "+/",
    "h": "0123456789abcdef",
    "u": string.ascii_uppercase + string.digits,
    "l": string.ascii_lowercase + string.digits,
    "d": string.digits,
}

# The kinds that gitleaks 8.30 knows by shape alone, with no name beside them, under its names for them.
# `{a32}` stands for 32 characters of the alphabet `a`.
TOKEN_SHAPES = {
    "1password-secret-key": "A3-{u6}-{u11}-{u5}-{u5}-{u5}",
    "1password-service-account-token": "ops_eyJ{b260}",
    "adobe-client-secret": "p8e-{a32}",
    "age-secret-key": "AGE-SECRET-KEY-1{u58}",
    "airtable-personal-access-token": "pat{a14}.{h64}",
    "alibaba-access-key-id": "LTAI{a20}",
    "anthropic-admin-api-key": "sk-ant-admin01-{w93}AA",
    "anthropic-api-key": "sk-ant-api03-{w93}AA",
    "artifactory-api-key": "AKCp{a69}",
    "artifactory-reference-token": "cmVmd{a59}",
    "authress-service-client-access-key": "sc_{a12}.{a4}.acc_{l12}.{b64}",
    "aws-access-token": "AKIA{u16}",
    "aws-amazon-bedrock-api-key-long-lived": "ABSK{b128}",
    "aws-amazon-bedrock-api-key-short-lived": "bedrock-api-key-YmVkcm9jay5hbWF6b25hd3MuY29t{b200}",
    "azure-ad-client-secret": "{a3}8Q~{w34}",
    "clickhouse-cloud-api-secret-key": "4b1d{a38}",
    "clojars-api-token": "CLOJARS_{h60}",
    "cloudflare-origin-ca-key": "v1.0-{h24}-{h146}",
    "databricks-api-token": "dapi{h32}-2",
    "digitalocean-access-token": "doo_v1_{h64}",
    "digitalocean-pat": "dop_v1_{h64}",
    "digitalocean-refresh-token": "dor_v1_{h64}",
    "doppler-api-token": "dp.pt.{a43}",
    "duffel-api-token": "duffel_test_{w43}",
    "dynatrace-api-token": "dt0c01.{u24}.{u64}",
    "easypost-api-token": "EZAK{a54}",
    "easypost-test-api-token": "EZTK{a54}",
    "facebook-access-token": "{d15}|{w27}",
    "facebook-page-access-token": "EAAM{a150}",
    "flutterwave-encryption-key": "FLWSECK_TEST-{h12}",
    "flutterwave-public-key": "FLWPUBK_TEST-{h32}-X",
    "flutterwave-secret-key": "FLWSECK_TEST-{h32}-X",
    "flyio-access-token": "fm2_{b120}",
    "frameio-api-token": "fio-u-{w64}",
    "gcp-api-key": "AIza{w35}",
    "github-app-token": "ghs_{a36}",
    "github-fine-grained-pat": "github_pat_{a22}_{a59}",
    "github-oauth": "gho_{a36}",
    "github-pat": "ghp_{a36}",
    "github-refresh-token": "ghr_{a36}",
    "gitlab-cicd-job-token": "glcbt-{a2}_{w20}",
    "gitlab-deploy-token": "gldt-{w20}",
    "gitlab-feature-flag-client-token": "glffct-{w20}",
    "gitlab-feed-token": "glft-{w20}",
    "gitlab-incoming-mail-token": "glimt-{w25}",
    "gitlab-kubernetes-agent-token": "glagent-{w50}",
    "gitlab-oauth-app-secret": "gloas-{w64}",
    "gitlab-pat": "glpat-{w20}",
    "gitlab-pat-routable": "glpat-{w40}.{l9}",
    "gitlab-ptt": "glptt-{h40}",
    "gitlab-rrt": "GR1348941{w20}",
    "gitlab-runner-authentication-token": "glrt-{w20}",
    "gitlab-runner-authentication-token-routable": "glrt-t1_{w40}.{l9}",
    "gitlab-scim-token": "glsoat-{w20}",
    "gitlab-session-cookie": "_gitlab_session={l32}",
    "grafana-api-key": "eyJrIjoi{a90}",
    "grafana-cloud-api-token": "glc_{b80}",
    "grafana-service-account-token": "glsa_{a32}_{h8}",
    "harness-api-key": "pat.{w22}.{a24}.{a20}",
    "hashicorp-tf-api-token": "{a14}.atlasv1.{a67}",
    "heroku-api-key-v2": "HRKU-AA{w58}",
    "huggingface-access-token": "hf_{a34}",
    "huggingface-organization-api-token": "api_org_{a34}",
    "infracost-api-token": "ico-{a32}",
    "intra42-client-secret": "s-s4t2ud-{h64}",
    "jwt": "eyJ{a30}.eyJ{a60}.{w43}",
    "jwt-base64": "ZXlKaGJHY2lPaU{a120}",
    "linear-api-key": "lin_api_{a40}",
    "maxmind-license-key": "{a6}_{a29}_mmk",
    "microsoft-teams-webhook": "https://acme.webhook.office.com/webhookb2/{h8}@{h8}/IncomingWebhook/{h32}/{h8}",
    "notion-api-token": "ntn_{d11}{a35}",
    "npm-access-token": "npm_{a36}",
    "octopus-deploy-api-key": "API-{u26}",
    "openai-api-key": "sk-proj-{w74}T3BlbkFJ{w74}",
    "openshift-user-token": "sha256~{w43}",
    "perplexity-api-key": "pplx-{a48}",
    "planetscale-api-token": "pscale_tkn_{w43}",
    "planetscale-oauth-token": "pscale_oauth_{w43}",
    "planetscale-password": "pscale_pw_{w43}",
    "postman-api-token": "PMAK-{h24}-{h34}",
    "prefect-api-token": "pnu_{a36}",
    "private-key": "-----BEGIN PRIVATE" + " KEY-----\n{b64}\n{b64}\n-----END PRIVATE KEY-----",
    "pulumi-api-token": "pul-{h40}",
    "pypi-upload-token": "pypi-AgEIcHlwaS5vcmc{w150}",
    "readme-api-token": "rdme_{l70}",
    "rubygems-api-token": "rubygems_{h48}",
    "scalingo-api-token": "tk-us-{w48}",
    "sendgrid-api-token": "SG.{w22}.{w43}",
    "sendinblue-api-token": "xkeysib-{h64}-{a16}",
    "sentry-org-token": "sntrys_eyJpYXQiO{b120}_{b43}",
    "sentry-user-token": "sntryu_{h64}",
    "settlemint-application-access-token": "sm_aat_{a16}",
    "settlemint-personal-access-token": "sm_pat_{a16}",
    "settlemint-service-access-token": "sm_sat_{a16}",
    "shippo-api-token": "shippo_live_{h40}",
    "shopify-access-token": "shpat_{h32}",
    "shopify-custom-access-token": "shpca_{h32}",
    "shopify-private-app-access-token": "shppa_{h32}",
    "shopify-shared-secret": "shpss_{h32}",
    "sidekiq-sensitive-url": "https://{h8}:{h8}@gems.contribsys.com/",
    "slack-app-token": "xapp-1-{u11}-{d13}-{h64}",
    "slack-bot-token": "xoxb-{d12}-{d13}-{a24}",
    "slack-config-access-token": "xoxe.xoxp-1-{u164}",
    "slack-config-refresh-token": "xoxe-1-{u146}",
    "slack-legacy-bot-token": "xoxb-{d12}-{a24}",
    "slack-legacy-token": "xoxs-{d10}-{d10}-{d10}-{h64}",
    "slack-legacy-workspace-token": "xoxa-2-{a40}",
    "slack-user-token": "xoxp-{d12}-{d12}-{d13}-{h32}",
    "slack-webhook-url": "https://hooks.slack.com/services/T{u8}/B{u10}/{a24}",
    "sourcegraph-access-token": "sgp_{h16}_{h40}",
    "square-access-token": "EAAA{w60}",
    "stripe-access-token": "sk_live_{a24}",
    "twilio-api-key": "SK{h32}",
    "vault-batch-token": "hvb.{w150}",
    "vault-service-token": "hvs.{w95}",
}

# `§` is the value. `NAME`, `name`, `camel` and `Pascal` are one name in four styles.
ASSIGNMENTS = [
    "NAME=§",
    "export NAME='§'",
    'NAME="§" ./migrate',
    "environment:\n  - NAME=§\n  - PORT=80",
    "    NAME: §\n",
    "NAME: ${NAME:-§}",
    "ENV NAME=§",
    "NAME ?= §",
    "NAME := §",
    "service:\n  name: §\n  port: 1",
    'service:\n  name: "§" # rotate',
    "[service]\nname = §\nport = 1",
    "service.name=§",
    '{"camel": "§", "port": 1}',
    '"{\\"name\\": \\"§\\"}"',
    '- "name": "NAME"\n  "value": "§"',
    'name = "§"',
    'name: str = "§"',
    'connect(host, name="§")',
    'NAME = (\n    "§"\n)',
    'os.getenv("NAME", "§")',
    "const camel = '§';",
    "const camel: string = `§`;",
    "  camel: '§',",
    'process.env.NAME || "§"',
    'camel := "§"',
    'var camel string = "§"',
    'Pascal: "§",',
    'camel := []byte("§")',
    'const NAME: &str = "§";',
    'let name = String::from("§");',
    "$name = '§';",
    "'name' => '§',",
    "define('NAME', '§');",
    "$config['name'] = '§';",
    'private static final String NAME = "§";',
    'client.setPascal("§");',
    '#define NAME "§"',
    'char name[] = "§";',
    "<camel>§</camel>",
    "<camel>\n    §\n</camel>",
    "<camel><![CDATA[§]]></camel>",
    "<key>Pascal</key>\n<string>§</string>",
    '<add key="Pascal" value="§"/>',
    '<entry key="name">§</entry>',
    'variable "name" {\n  type = string\n  default = "§"\n}',
    "Server=db;Pascal=§;Encrypt=true",
    "deploy --name '§' --verbose",
    "level=info name=§ status=200",
    "\x1b[35m.env\x1b[m:\x1b[01;31m\x1b[KNAME\x1b[m\x1b[K=§",
]
_NAMES_OF_KEYS = ["api_key", "client_secret", "auth_token", "secret_key", "access_token", "signing_secret"]
_NAMES_OF_PASSWORDS = ["password", "db_password", "admin_passwd", "smtp_password"]
_WORDS = ["amber", "falcon", "river", "winter", "maple", "tiger", "harbor", "violet", "copper", "garden"]


def drawn(shape: str, random: Random) -> tuple[str, list[str]]:
    """A text of this shape, and its random parts."""
    parts: list[str] = []

    def draw(place: re.Match[str]) -> str:
        parts.append("".join(random.choices(_ALPHABETS[place[1]], k=int(place[2]))))
        return parts[-1]

    return re.sub(r"\{(\w)(\d+)\}", draw, shape), parts


def named_secrets(random: Random) -> Iterator[tuple[str, str]]:
    """Each assignment with each style of key and of password: the text, and the secret in it."""
    for assignment in ASSIGNMENTS:
        for names, secrets in ((_NAMES_OF_KEYS, _keys(random)), (_NAMES_OF_PASSWORDS, _passwords(random))):
            for secret in secrets:
                yield assigned(assignment, random.choice(names), secret), secret


def assigned(assignment: str, name: str, value: str) -> str:
    pascal = name.title().replace("_", "")
    styles = {"NAME": name.upper(), "name": name, "Pascal": pascal, "camel": name[0] + pascal[1:]}
    return re.sub(r'NAME|(?<!- ")name|Pascal|camel', lambda style: styles[style[0]], assignment).replace(
        "§", value
    )


def _keys(random: Random) -> list[str]:
    shapes = ("{h32}", "{h64}", "{a16}", "{a24}", "{a40}", "{w43}", "{b40}", "{l20}", "{u20}")
    encoded = base64.b64encode(random.randbytes(32)).decode()
    return [
        *(drawn(shape, random)[0] for shape in shapes),
        encoded,
        str(uuid.UUID(bytes=random.randbytes(16))),
    ]


def _passwords(random: Random) -> list[str]:
    one, other = random.sample(_WORDS, 2)
    return [
        *(drawn(shape, random)[0] for shape in ("{a8}", "{a12}", "{a20}")),
        *("".join(random.choices(_ALNUM + "!@#$%^&*", k=length)) for length in (12, 20)),
        f"{one.title()}{random.randrange(1990, 2030)}!",
        f"{one}{random.randrange(10, 100)}",
        f"{one.title()}_{other.title()}#{random.randrange(10)}",
        f"{one.title()}{other}".translate(str.maketrans("aeio", "@310")),
        "-".join(random.sample(_WORDS, 4)),
    ]

"""What a model reads: real secrets are masked, and code, placeholders and labels stay as they are."""

import re
import sysconfig
from pathlib import Path

import pytest

from benchmarks import masking_figures
from benchmarks.secret_samples import ASSIGNMENTS, assigned
from hookbus.masking.masker import Masker
from tests.masking.samples import BY_SHAPE, shown

KEY = "q7Vn2xLp9" + "RkZ4sWe8"


@pytest.fixture(scope="module")
def reader():
    return Masker(b"k", kinds=["secrets"], evidence=True)


@pytest.mark.parametrize(
    "code",
    [
        "privateKey: Uint8Array\ntoken = line[start:end]",
        "db.create({\n  email,\n  password: hashedPassword,\n});",
        "login({\n  password: userinput\n})",
        "struct S {\n    pub token: Option<String>,\n    pub eq_token: Token![=],\n}",
        'let key = SessionKey::from(bytes); const TOKEN: &str = "$json::private::Number";',
        "cookies := make([]*Cookie, 0)\nr.passphrase = passphrase\nSIOCGTOKEN = -0x3f879678",
        "func open(name *uint16, password *uint16)",
        "$this->password = $config['password']; $line = 'APP_KEY='.$key;",
        "fetch(url, { credentials: 'include' })\n    secrets: inherit",
        '{"jsonwebtoken": "^9.0.2", "next-auth": "4.24.5", "auth": "workspace:*"}\ngoogle-auth==2.29.0',
        "api_key = local.mail_key\n  OPENAI_API_KEY: ${OPENAI_API_KEY:-}\npassword = var.db_password2",
        "MAILER_API_KEY: 'fake-key-for-unit-tests', api_key=\"ollama\", token = 'test-token-123'",
        "POSTGRES_PASSWORD=postgres\nAPI_KEY=your-key-here\nSECRET=changeme\npostgres://user:password@db",
        'labels = {"password": "Enter your password", "token": "Jeton d’accès", "secret": "client_secret"}',
        'ACCESS_KEY = "AWS_ACCESS_KEY_ID"; token = "urn:ietf:params:oauth:token-type:jwt"',
        'print(f"password={password!r}"); private_key = "/etc/ssl/private/server.key"',
        'PASSWORD = r"^(?=.*[A-Z]).{8,}$"; Token: "#d8dee9"',
        "GITHUB_TOKEN=ghp_" + "x" * 36 + " hb_ot_layout_table_find_feature_variations()",
        'pem = "-----BEGIN PRIVATE KEY-----\\n" + body + "\\n-----END PRIVATE KEY-----"',
        '{"NextToken": "§", "LockToken": "§"} --starting-token §'.replace("§", KEY),
        "password: Contraseña\nsecret: postgres15-app\nself.password2 = password2",
        "'password' => 'required|min:8', <token>identifier</token> <label for=\"password\">Kennwort1</label>",
        'secret: old && old !== "default-12345678901234567890"\nsha2_password: PluginDefinition<{\n',
        "mysql://root:root_password@db",
        '<string name="password">Wachtwoord</string> <string name="bad_token">Sign in again</string>',
        "comment: `Reply for AUTH=PLAIN${name ? ' as a user' : ''}`, password: 'signInForm', psk: Vec<u8>",
        'ConvertTo-SecureString "$plain" -AsPlainText',
        "users = [{ name: 'ann', password: 'secret1' }]; user.reset_password('password123')",
        "Set-Cookie: theme=dark; Path=/",
        'assert password == other; fields = ["password", "hunter2x"]',
    ],
)
def test_code_and_placeholders_stay(reader, code):
    assert reader.text(code) == code


@pytest.mark.parametrize("assignment", ASSIGNMENTS)
def test_only_the_secret_is_masked_in_each_way_of_assigning_it(reader, masker, assignment):
    for each in (reader, masker):
        masked = each.text(assigned(assignment, "db_password", KEY))
        assert shown(masked).replace("[secret]", "[password]") == assigned(
            assignment, "db_password", "[password]"
        )


@pytest.mark.parametrize(
    ("kind", "secret"), [each for each in BY_SHAPE if each[0] in ("api_key", "jwt", "private_key")]
)
def test_a_known_shape_is_evidence(reader, kind, secret):
    assert shown(reader.text(f"see {secret} there")) == f"see [{kind}] there"


@pytest.mark.parametrize(
    "text",
    [
        "DB_PASSWORD=swordfish",
        "DB_PASSWORD=secret123",
        "password: hunter2",
        "password: correct horse battery staple",
        "pin: 482913",
    ],
)
def test_a_password_that_a_person_chose_is_real(reader, text):
    assert shown(reader.text(text)).endswith("[password]")


@pytest.mark.parametrize(
    ("place", "secret"),
    [
        ("Server=db;User Id=sa;Password=§;", "Winter2023!"),
        ('{"ParameterKey": "DBPassword", "ParameterValue": "§"}', "Winter2023!"),
        ('$p = ConvertTo-SecureString "§" -AsPlainText', "Winter2023!"),
        ("A temporary password is generated for root@localhost: §", "Winter2023!"),
        ('  psk="§"', "Winter2023!"),
        ("masterauth §", KEY),
        ("bindpw §", KEY),
        ("PresharedKey = §", KEY),
        ("Unseal Key 1: §", KEY),
        ('<string name="api_key">§</string>', KEY),
        ("define( 'AUTH_KEY',         '§' );", KEY),
        ('source.setPassword("§");', "HWXcieziSz"),
    ],
)
def test_the_settings_of_common_programs_are_masked(reader, place, secret):
    assert re.sub(r"\[\w+\]", "§", shown(reader.text(place.replace("§", secret)))) == place


def test_a_secret_after_code_on_the_same_line_is_found(reader):
    assert KEY not in reader.text(f"token: Token, secret: '{KEY}'")


def test_values_under_a_key_need_evidence_too(reader):
    data = {"credentials": "include", "auth": {"type": "oauth2", "value": KEY}, "password": "string"}
    assert shown(reader.value(data)) == repr(data).replace(KEY, "[secret]")


def test_the_targets_for_named_secrets_and_vendors_tokens_are_met(reader):
    _, named, of = masking_figures.masked_under_a_name(reader.text)
    assert named >= 0.98 * of
    _, kinds, of = masking_figures.masked_by_shape(reader.text)
    assert kinds >= 0.95 * of


@pytest.mark.slow
def test_at_most_one_file_of_pythons_library_in_200_changes(reader):
    _, changed, of = next(masking_figures.changed_sources(reader.text, [Path(sysconfig.get_path("stdlib"))]))
    assert changed <= of / 200

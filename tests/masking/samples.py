"""Made-up secrets, put together from parts so that no scanner mistakes this file for a leak."""

import re
from collections import OrderedDict

_BODY = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
_PEM_LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"

OPENAI_KEY = "sk-" + "proj-" + _BODY
GITHUB_TOKEN = "ghp" + "_" + _BODY
JWT = ".".join(["eyJhbGciOiJIUzI1NiJ9", "eyJzdWIiOiIxMjM0NTY3ODkwIn0", _BODY])
PEM = "\n".join(
    ["-----BEGIN RSA " + "PRIVATE KEY-----", *[_PEM_LINE] * 3, "Zm9v", "-----END RSA PRIVATE KEY-----"]
)

BY_SHAPE = [
    ("api_key", OPENAI_KEY),
    ("api_key", "sk-" + "ant-api03-" + _BODY + "_x-AA"),
    ("api_key", GITHUB_TOKEN),
    ("api_key", "github" + "_pat_11AAAAAAA0_" + _BODY),
    ("api_key", "glpat" + "-" + _BODY[:20]),
    ("api_key", "AKIA" + "IOSFODNN7EXAMPLE"),
    ("api_key", "AIza" + _BODY[:35]),
    ("api_key", "xoxb" + "-1234567890-" + _BODY),
    ("api_key", "sk" + "_live_" + _BODY),
    ("api_key", "hf" + "_" + _BODY[:34]),
    ("api_key", "npm" + "_" + _BODY),
    ("api_key", "SG." + _BODY[:22] + "." + _BODY),
    ("api_key", "123456789" + ":AA" + _BODY[:33]),
    ("api_key", "hb" + "_" + _BODY + "-a_b1C2"),
    ("jwt", JWT),
    ("private_key", PEM),
    ("private_key", PEM.replace("\n", "\\n")),
    ("private_key", PEM.replace("RSA", "OPENSSH").replace("\n", "\r\n")),
    ("private_key", PEM.replace("RSA PRIVATE KEY", "PGP PRIVATE KEY BLOCK")),
    ("private_key", "AGE-SECRET" + "-KEY-1" + _BODY.upper()),
    ("card", "4111111111111111"),
    ("card", "4111 1111 1111 1111"),
    ("card", "5555-5555-5555-4444"),
    ("card", "3782 822463 10005"),
    ("card", "6200\u00a00000\u00a00000\u00a00005"),
    ("card", "2223003122003222"),
    ("iban", "DE89370400440532013000"),
    ("iban", "DE89 3704 0044 0532 0130 00"),
    ("iban", "DE89-3704-0044-0532-0130-00"),
    ("iban", "gb82west12345698765432"),
    ("iban", "FR14 2004 1010 0505 0001 3M02 606"),
    ("iban", "NO9386011117947"),
    ("email", "on-call@example.com"),
    ("email", "First.Last+tag@mail.example.co.uk"),
    ("email", "o'clock@example.org"),
    ("email", "société@exämple.de"),
    ("email", "billing%40example.com"),
    ("phone", "+44 20 7946 0958"),
    ("phone", "+14155550132"),
    ("phone", "+49 (0)30 901820"),
    ("phone", "(415) 555-0132"),
    ("phone", "415.555.0132 x12"),
    ("phone", "020 7946 0958"),
    ("phone", "01 99 00 12 34"),
    ("phone", "138 0013 8000"),
    ("ssn", "078-05-1120"),
    ("cn_id", "11010519491231002X"),
]

# The kind, a text with the place of the value marked, and the value.
BY_CONTEXT = [
    ("password", "postgres://app:§@db.example.com:5432/shop", "hunter2"),
    ("password", "postgres://app:§@db.example.com:5432/shop", "pa/ss#word"),
    ("password", "postgres://app:§@db:5432/shop", "p@ss/word"),
    ("password", "https://app:§@example.com/a@b", "p@ssword"),
    ("password", "redis://:§@localhost:6379/0", "123456"),
    ("password", "DB_PASSWORD=§ ./migrate", "a&b;c!"),
    ("password", "DB_PASSWORD=§", "Pa(ss)w0rd"),
    ("password", "DB_PASSWORD=§", "$uperman"),
    ("password", "HOST=db\r\nDB_PASS=§\r\nPORT=1", "hunter2"),
    ("password", "[db]\npassword = §\n", "hunter"),
    ("password", '{"password": "§", "user": "app"}', 'hun\\"ter 2'),
    ("password", '"{\\"password\\": \\"§\\", \\"user\\": \\"app\\"}"', "hunter 2"),
    ("password", "{'newPassword': '§'}", "hunter2"),
    ("password", '[{"name": "DB_PASSWORD", "value": "§"}]', "hunter2"),
    ("password", "db:\n  password: § # rotate\n  port: 1", "correct horse battery"),
    ("password", "password: |\n  §\nport: 1", "first\n  second"),
    ("password", "<password>§</password>", "hunter2"),
    ("password", 'password: str = "§"', "hunter2"),
    ("password", 'PASSWORD="§', "never closed"),
    ("password", "login --password § --verbose", "hunter2"),
    ("password", "curl -s -u app:§ https://example.com", "hunter2"),
    ("password", 'get(url, auth=("app", "§"))', "hunter"),
    ("password", "password: §", "Hunter"),
    ("password", "mysql -u root -p§ shop", "hunter2"),
    ("password", "CREATE USER app IDENTIFIED BY '§';", "hunter"),
    ("password", "My password is §.", "hunter2"),
    ("password", "密码：§，谢谢", "hunter2"),
    ("api_key", "curl -H 'X-Api-Key: §' example.com", "abcdef"),
    ("api_key", 'os.environ["MAPS_API_KEY"] = "§"', "abcdef"),
    ("secret", "MAPS_KEY=§", "abcdef123456"),
    ("api_key", "https://hooks.slack.com/services/§", "T0000/B0000/" + _BODY),
    ("secret", "aws_secret_access_key = §", "wJalrXUtnFEMI/K7MDENG/bPxRfiCY"),
    ("secret", 'curl -H "Authorization: Bearer §" example.com', "abcdef"),
    ("secret", "Authorization: Basic §\r\nHost: example.com", "dXNlcjpwYXNz"),
    ("secret", '{"Authorization": ["Bearer §"]}', "abcdef"),
    ("secret", "Cookie: §\nHost: example.com", "theme=dark; session=abcdef"),
    ("secret", "https://example.com/?access_token=§&page=2", "abcdef"),
    ("secret", "access_token=§&scope=user", "abcdef"),
    ("secret", "https://example.com/file?sv=1&sig=§&se=2", _BODY),
    ("secret", "git clone https://§@example.com/shop.git", _BODY),
    ("secret", "export TOKEN=§;rm -rf build", "abcdef"),
    ("secret", "export TOKEN=§&&make deploy", "abcdef"),
    ("private_key", "head: §", PEM[:150]),
    ("private_key", "tail: §", PEM.split("\n", 2)[2]),
    ("private_key", "Private-Lines: 2\n§\nPrivate-MAC: 00", f"{_PEM_LINE}\nZm9v"),
    ("card", "§ 12/26", "4111 1111 1111 1111"),
    ("card", "2024 § 123", "4111 1111 1111 1111"),
    ("card", "my card § is lost", "501800000009"),
    ("card", "cvv: §", "123"),
    ("phone", "Call me on § today", "555 0132"),
    ("phone", "§ (mobile)", "21 555 01 32"),
    ("phone", "§ 9am", "+44 20 7946 0958"),
    ("phone", "请联系§谢谢", "13800138000"),
    ("ssn", "My SSN is §", "078051120"),
]


def shown(masked):
    """With the tags' digits left out."""
    return re.sub(r"\[(\w+):[0-9a-f]{8}\]", r"[\1]", masked if isinstance(masked, str) else repr(masked))


def walked(masker, data):
    """Masked without the prefilter, which steps aside for anything but plain dicts and lists."""
    return dict(masker.value(OrderedDict(data)))

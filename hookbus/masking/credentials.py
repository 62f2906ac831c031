"""Secrets that their shape gives away: vendors' keys, private keys, JWTs, passwords in URLs and commands."""

from __future__ import annotations

import re

from hookbus.masking.detector import EDGE, Detector, Span
from hookbus.masking.look_alikes import RANDOM, is_reference
from hookbus.masking.named_values import read_argument

_VENDOR_KEYS = (
    r"sk-[\w-]{16,}",  # OpenAI, Anthropic, DeepSeek, OpenRouter and others
    r"[sr]k_(?:live|test)_\w{10,}|whsec_[\w+/=]{16,}",  # Stripe
    r"gh[pousr]_\w{20,}|github_pat_\w{20,}",
    r"gl(?:pat|dt|rt|ptt|cbt|oas)-[\w-]{16,}(?:\.\w+)*",  # GitLab
    r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16,}",  # AWS
    r"LTAI[A-Za-z0-9]{12,}|AKID[A-Za-z0-9]{28,}",  # Alibaba Cloud, Tencent Cloud
    r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}",  # Google
    r"(?:xox[a-z]|xapp)-[\w-]{10,}",  # Slack
    r"SG\.[\w-]{16,}\.[\w-]{16,}",  # SendGrid
    r"(?:SK|key-|dapi)[0-9a-f]{32,}",  # Twilio, Mailgun, Databricks
    r"(?:hf|npm|gsk|r8|sbp|lin_api|ntn|shp(?:at|ca|pa|ss)|do[opr]_v1)_[A-Za-z0-9]{30,}",
    r"(?:xai|pplx)-[A-Za-z0-9]{30,}|(?:nvapi|tvly|tskey)-[\w-]{24,}",
    r"(?:lsv2_(?:pt|sk)|dckr_pat|pcsk|glsa|sntry[su]|sb_secret)_[\w+/=-]{20,}",
    r"pypi-Ag[\w-]{30,}|hv[sb]\.[\w-]{24,}|ATATT3[\w=-]{30,}|PMAK-[\w-]{30,}",
    r"hb_[\w-]{30,}",  # this product's own tokens
)
_WEBHOOK_URLS = r"hooks\.slack\.com/(?:services|workflows|triggers)/|discord(?:app)?\.com/api/webhooks/"

_PEM_LABEL = r"[A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
_PEM_END = re.compile(rf"-----END {_PEM_LABEL}".encode())
# Lines of base64, with room between them for headers, line numbers and escaped line ends.
_PEM_BODY = re.compile(rb"(?s)(?>.{0,120}?[A-Za-z0-9+/]{24,}+=*+)++(?:(?>\s|\\[rn])++[A-Za-z0-9+/=]++)?")
_BASE64 = r"[A-Za-z0-9+/=]"

_RANDOM = re.compile(RANDOM.encode())
_HYPHENATED_WORDS = re.compile(rb"sk(?>-[a-z]{1,15}+){3,}+")


def _vendor_key(text: bytes, start: int, end: int) -> Span | None:
    return None if _HYPHENATED_WORDS.fullmatch(text, start, end) else (start, end)


def _private_key(text: bytes, start: int, end: int) -> Span | None:
    """Up to the END line, or as far as the key goes when its end was cut off."""
    dashes = text.find(b"-----", end)
    if dashes >= 0 and (last_line := _PEM_END.match(text, dashes)):
        return start, last_line.end()
    body = _PEM_BODY.match(text, end, dashes if dashes >= 0 else len(text))
    return (start, body.end()) if body else None


def _putty(text: bytes, start: int, end: int) -> Span:
    """The next line's name, `Private-MAC`, begins like more base64."""
    return start, start + len(text[start:end].removesuffix(b"Private").rstrip())


def _jwt(text: bytes, start: int, end: int) -> Span | None:
    """Without a dot it is just base64 of JSON, unless the text stops in the middle of a long header."""
    return (start, end) if text.find(b".", start, end) >= 0 or end == len(text) > start + 1000 else None


def _url_password(text: bytes, start: int, end: int) -> Span | None:
    return None if is_reference(text[start : end - 1]) else (start, end - 1)


def _unlike_a_word(text: bytes, start: int, end: int) -> Span | None:
    """In a sentence, only a digit or a capital inside it tells a secret from the next word."""
    return (start, end) if re.search(rb"[0-9]|[a-z][A-Z]", text[start:end]) else None


def _spoken_password(text: bytes, start: int, end: int) -> Span | None:
    end = start + len(text[start:end].rstrip(b".,;)"))
    return _unlike_a_word(text, start, end)


def _random(text: bytes, start: int, end: int) -> Span | None:
    return (start, end) if _RANDOM.search(text, start, min(end, start + 64)) else None


def _with_a_digit(text: bytes, start: int, end: int) -> Span | None:
    value = text[start:end]
    is_a_name = re.fullmatch(rb"[a-z]++(?>[_-][a-z]++\d*+)++", value) or is_reference(value)
    return (start, end) if re.search(rb"\d", value) and not is_a_name else None


def _argument(text: bytes, start: int, end: int) -> Span | None:
    return read_argument(text, start)


_SAME_COMMAND = r"(?: [^\n|;&]*?)?"
_NAME = r"(?i:api[ _-]?key|(?:secret|access)[_-]?key|password|secret|token|authorization)"
_PASSWORD_OPTIONS = "|".join(
    rf"{program}{_SAME_COMMAND} {option} "
    for program, option in [
        ("(?:(?:az|docker|podman) login|mongo(?:sh|dump|restore|export|import))", "-p"),
        ("redis-cli", "-a"),
        ("sqlcmd", "-P"),
        ("gh secret set", "(?:-b|--body)"),
    ]
)
_DATABASE_LOGIN = r"(?:sql|postgres|redis|mongodb|amqp)[\w+]*://[\w.-]*:"  # its path never holds an `@`

DETECTORS = (
    Detector("private_key", rf"-----BEGIN {_PEM_LABEL}", _private_key, after=""),
    Detector("private_key", rf"(?:{_BASE64}{{40,}}\s+)+(?:{_BASE64}+\s+)?-----END {_PEM_LABEL}"),
    Detector("private_key", rf"{_BASE64}{{20,}}(?:\r?\n{_BASE64}+)*", _putty, r"Private-Lines: \d+\s+"),
    Detector("private_key", r"AGE-SECRET-KEY-1[A-Z0-9]{20,}"),
    Detector("jwt", r"eyJ[\w-]{8,}(?:\.[\w-]+|\.\.[\w-]+)*", _jwt),
    Detector("api_key", "|".join(_VENDOR_KEYS), _vendor_key),
    Detector("api_key", r"\d{8,10}:AA[\w-]{30,}", after=f"{EDGE}|bot"),  # Telegram
    Detector("api_key", r"[\w/-]{20,}", after=_WEBHOOK_URLS),
    # A password may hold `@` or `/`. Digits and then a path are a port.
    Detector(
        "password",
        r"""(?:\d+|\d*[^\d/?#\s@"](?:[^\s/"]*|[^\s@"]*)|[#?@][^\s/"]+)@""",
        _url_password,
        after=r"""://[^\s:/"\[]*:""",
    ),
    Detector("password", r"""[^\s\d"][^\s"',]*@""", _url_password, after=_DATABASE_LOGIN),
    Detector("secret", r"[\w-]{20,}@", _url_password, after=r"https?://"),
    Detector("secret", r"[\w%+/=.-]{16,}", _unlike_a_word, after=r"(?i:[?&](?:key|sig|[\w-]*signature)=)"),
    Detector("secret", r"[\w.~+/-]{8,}=*", _unlike_a_word, after=rf"{EDGE}(?:Bearer|bearer|BEARER) +"),
    Detector(
        "password",
        r"""[^\s"'$<\[(][^\s"']{5,}""",
        _spoken_password,
        after=r"(?i:pass(?:word|phrase|code) (?:is:? |was |to )?)",
    ),
    Detector("password", r"[!-~]{4,}", _spoken_password, after=r"(?:密码|口令)(?:是|为) ?"),
    Detector("password", r"""["'][^\s),]""", _argument, after=r"(?i:identified by|password(?: is)?) +"),
    Detector(
        "password",
        r"""[^\s"'$][^\s"']*""",
        after=rf"""curl{_SAME_COMMAND} (?:-u ?|--user[ =])["']?[^\s:]*:""",
    ),
    Detector(
        "password", r"""["']""", _argument, after=r"""(?i:auth|credentials) ?=? ?\(["'][^"'\s]*["'], ?"""
    ),
    Detector("password", r"\S", _argument, after=rf"(?:mysql\w*|mariadb){_SAME_COMMAND} -p"),
    Detector(
        "password",
        r"\S",
        _argument,
        after=rf"sshpass -p ?|{_PASSWORD_OPTIONS}|{EDGE}PASS=",
    ),
    Detector(
        "password",
        r"[^\s|]+ ?\| ?(?:sudo -S|[\w .:/-]*--(?:password-stdin|with-token))",
        _argument,
        after=r"echo (?:-n )?",
    ),
    Detector("secret", r"""["']?[\w.-]+=""", _argument, after=rf"curl{_SAME_COMMAND} -b "),
    # After a name with no `=`: in a sentence, a table or a command, or on the next line.
    Detector(
        "secret", r"\w[\w+/=.~-]{10,}[\w=]", _random, after=rf"""{_NAME}(?: is| provided)?"?:?[\s|]+["'`]?"""
    ),
    # As a call's second argument: define('DB_PASSWORD', '…'), smtp.login('me', '…').
    Detector(
        "secret",
        r"""[^\s"'\\]{8,}""",
        _with_a_digit,
        after=rf"""(?:\(["'][\w-]*{_NAME}|\.login\(["'][^"'\s]*)["'], ?["']""",
    ),
)

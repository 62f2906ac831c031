"""Secrets that their shape or place gives away: private keys, JWTs, and passwords in URLs and commands."""

from __future__ import annotations

import re
from functools import partial

from hookbus.masking.detector import EDGE, Detector, Span, before
from hookbus.masking.evidence import has_key_material, is_real_value
from hookbus.masking.look_alikes import RANDOM, is_harmless, is_reference
from hookbus.masking.named_values import read_argument

_PEM_LABEL = r"[A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
_PEM_END = re.compile(rf"-----END {_PEM_LABEL}".encode())
# Lines of base64, with room between them for headers, line numbers and escaped line ends.
_PEM_BODY = re.compile(rb"(?s)(?>.{0,120}?[A-Za-z0-9+/]{24,}+=*+)++(?:(?>\s|\\[rn])++[A-Za-z0-9+/=]++)?")
# In base64, what follows `-----BEGIN `: PRIVATE, RSA PRIV, EC PRIV and OPENSSH.
_ENCODED_LABELS = "QUklWQVRF|SU0EgUFJJV|FQyBQUklW|PUEVOU1NI"
_BASE64 = r"[A-Za-z0-9+/=]"

_RANDOM = re.compile(RANDOM.encode())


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
    if is_harmless(before(text, start, 40).rstrip(b"\"'`:| \t\r\n")):
        return None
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

_by_place = partial(Detector, proof=is_real_value)
_PEM_TAIL = rf"-----END {_PEM_LABEL}"

DETECTORS = (
    Detector("private_key", rf"-----BEGIN {_PEM_LABEL}", _private_key, after="", proof=has_key_material),
    Detector("private_key", rf"(?:{_BASE64}{{40,}}\s+)+(?:{_BASE64}+\s+)?{_PEM_TAIL}", hint=_PEM_TAIL),
    Detector("private_key", rf"{_BASE64}{{20,}}(?:\r?\n{_BASE64}+)*", _putty, r"Private-Lines: \d+\s+"),
    Detector("private_key", r"AGE-SECRET-KEY-1[A-Z0-9]{20,}"),
    Detector("private_key", rf"LS0tLS1CRUdJTiB(?:{_ENCODED_LABELS}){_BASE64}{{40,}}"),
    Detector("jwt", r"eyJ[\w-]{8,}(?:\.[\w-]+|\.\.[\w-]+)*", _jwt),
    Detector("jwt", rf"ZXlKaGJHY2lPaU{_BASE64}{{40,}}"),  # in base64 once more
    # A password may hold `@` or `/`. Digits and then a path are a port.
    _by_place(
        "password",
        r"""(?:\d+|\d*[^\d/?#\s@"](?:[^\s/"]*|[^\s@"]*)|[#?@][^\s/"]+)@""",
        _url_password,
        after=r"""://[^\s:/"\[]*:""",
    ),
    _by_place("password", r"""[^\s\d"][^\s"',]*@""", _url_password, after=_DATABASE_LOGIN),
    _by_place("secret", r"[\w-]{20,}@", _url_password, after=r"https?://"),
    _by_place("secret", r"[\w%+/=.-]{16,}", _unlike_a_word, after=r"(?i:[?&](?:key|sig|[\w-]*signature)=)"),
    _by_place("secret", r"[\w.~+/-]{8,}=*", _unlike_a_word, after=rf"{EDGE}(?:Bearer|bearer|BEARER) +"),
    _by_place(
        "password",
        r"""[^\s"'$<\[(][^\s"']{5,}""",
        _spoken_password,
        after=r"(?i:pass(?:word|phrase|code) (?:is:? |was |to )?)",
    ),
    _by_place("password", r"[!-~]{4,}", _spoken_password, after=r"(?:密码|口令)(?:是|为) ?"),
    _by_place("password", r"""["'][^\s),]""", _argument, after=r"(?i:identified by|password(?: is)?) +"),
    _by_place("password", r"""["']""", _argument, after=r"ConvertTo-SecureString (?:-String )?"),
    _by_place("password", r"\S+", after=r"password is generated for \S+: "),
    _by_place(
        "password",
        r"""[^\s"'$][^\s"']*""",
        after=rf"""curl{_SAME_COMMAND} (?:-u ?|--user[ =])["']?[^\s:]*:""",
    ),
    _by_place(
        "password", r"""["']""", _argument, after=r"""(?i:auth|credentials) ?=? ?\(["'][^"'\s]*["'], ?"""
    ),
    _by_place("password", r"\S", _argument, after=rf"(?:mysql\w*|mariadb){_SAME_COMMAND} -p"),
    _by_place(
        "password",
        r"\S",
        _argument,
        after=rf"sshpass -p ?|(?:requirepass|masterauth|bindpw) +|{_PASSWORD_OPTIONS}|{EDGE}PASS=",
    ),
    _by_place(
        "password",
        r"[^\s|]+ ?\| ?(?:sudo -S|[\w .:/-]*--(?:password-stdin|with-token))",
        _argument,
        after=r"echo (?:-n )?",
    ),
    _by_place("secret", r"""["']?[\w.-]+=""", _argument, after=rf"curl{_SAME_COMMAND} -b "),
    # After a name with no `=`: in a sentence, a table or a command, or on the next line.
    _by_place(
        "secret", r"\w[\w+/=.~-]{10,}[\w=]", _random, after=rf"""{_NAME}(?: is| provided)?"?:?[\s|]+["'`]?"""
    ),
    _by_place("secret", r"""[^\s"'\\]{8,}""", _with_a_digit, after=r"""\.login\(["'][^"'\s]*["'], ?["']"""),
)

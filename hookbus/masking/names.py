"""Telling names: whatever stands under `password` is one, in a dict or in a text."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hookbus.masking.detector import EDGE, Check, Detector, Span, before, compile_bytes
from hookbus.masking.evidence import RANDOM, is_harmless, is_real_literal, is_real_value, is_stand_in
from hookbus.masking.kinds import SECRETS, TAG
from hookbus.masking.named_values import BEFORE_A_LITERAL, SEPARATOR, read_argument, read_value

_GAP = r"[_. -]?"
_SUFFIX = (
    r"(?:[_-]?(?:\d{1,2}|confirm(?:ation)?|hash|value|string|base|new|old|prod|b64|base64|plain(?:text)?))?"
)

_FULL_NAME = re.compile(rb"(?i)passw(?:or)?d|secret|token|key")
_FIRST_ARGUMENT = re.compile(rb"""\( ?["'][\w.-]+\Z""")
_GLANCE = 100
_COUNT = re.compile(rb"-?\d{1,3}(?:\.\d+)?")


@dataclass(frozen=True)
class TellingName:
    """A name that ends in `ending` holds something of `kind`, if its value is like `value`."""

    kind: str
    ending: str
    value: str | None = None  # None: any value but a small number, which is a count
    is_plain: bool = False  # its values need not look like secrets to be real ones

    @property
    def pattern(self) -> str:
        return f"(?i:(?:{self.ending}){_SUFFIX})"

    @cached_property
    def _whole_name(self) -> Any:
        return compile_bytes(self.pattern + "$")

    def tells(self, name: bytes) -> bool:
        return self._whole_name.search(name) is not None and not is_harmless(name)

    def fits(self, value: bytes, needs_evidence: bool = False) -> bool:
        if needs_evidence and self.kind in SECRETS and not self._is_real(value):
            return False
        if self.value is None:
            return bool(value) and not TAG.fullmatch(value)
        return re.fullmatch(self.value.encode(), value) is not None and not TAG.search(value)

    def detectors(self) -> list[Detector]:
        """For the name in a text: before `=` or `:`, as a command's option, and near a literal in code."""
        option = r"--(?:\w+-)*" + self.pattern.replace(EDGE, "")
        proof = is_real_value if self.kind in SECRETS and not self.is_plain else None
        detectors = [
            Detector(self.kind, SEPARATOR, self._assigned, after=self.pattern, proof=proof),
            Detector(self.kind, r" +[^\s<>|&;-]", self._option, after=option, proof=proof),
        ]
        near = Detector(self.kind, BEFORE_A_LITERAL, self._near, after=self.pattern)
        return [*detectors, near] if proof else detectors

    def _is_real(self, value: bytes) -> bool:
        return not is_stand_in(value) if self.is_plain else is_real_literal(self.kind, value)

    def _near(self, text: bytes, start: int, end: int) -> Span | None:
        """So much else stands near a name that even records need evidence here."""
        lead = before(text, start, 80)
        if not _FULL_NAME.search(lead[-16:]) or (
            text.startswith(b",", start + 1) and not _FIRST_ARGUMENT.search(lead)
        ):
            return None
        span = self._option(text, start, end)
        return span if span and is_real_value(self.kind, text, *span) else None

    def _assigned(self, text: bytes, start: int, end: int) -> Span | None:
        return self._read(read_value, text, start, end)

    def _option(self, text: bytes, start: int, end: int) -> Span | None:
        return self._read(lambda text, _, end: read_argument(text, end - 1), text, start, end)

    def _read(self, read: Check, text: bytes, start: int, end: int) -> Span | None:
        if is_harmless(before(text, start, 32)):
            return None
        # Judge by the value's beginning: reading all of a long one only to reject it would be quadratic.
        skipped = max(0, start - _GLANCE)
        glance = text[skipped : end + _GLANCE]
        if self.value and not self._holds(glance, read(glance, start - skipped, end - skipped)):
            return None
        span = read(text, start, end)
        return span if self._holds(text, span) else None

    def _holds(self, text: bytes, span: Span | None) -> bool:
        value = text[span[0] : span[1]] if span else b""
        return self.fits(value) and bool(self.value or not _COUNT.fullmatch(value))


_KEYS = (
    "access|secret|signing|encryption|master|license|account|session|client|app|auth|subscription|admin"
    "|pre_?shared"
)

# `PASS` is a test's outcome and `PWD` a folder, so those two count only in small letters or inside a name.
NAMES = (
    TellingName(
        "password",
        rf"pass(?:word|wd|phrase|code)s?|requirepass|{EDGE}(?-i:pass|[Pp]wd|psk)"
        r"|_pass|[_;]pwd|_pw|(?-i:[a-z](?:Pass|Pwd))|密码|口令|パスワード",
    ),
    TellingName("password", rf"{EDGE}pin(?:{_GAP}code)?", r"\d{4,12}", is_plain=True),
    TellingName("api_key", rf"api{_GAP}keys?"),
    TellingName("private_key", rf"priv(?:ate)?{_GAP}keys?|client-key-data"),
    TellingName(
        "secret",
        rf"secrets?|token|(?:access|refresh|api|auth){_GAP}tokens|authorization|credentials?|cookies?"
        rf"|(?:{_KEYS})[_-]?key|unseal key(?: \d)?|{EDGE}(?:auth|otp|bearer|jwt)|mnemonic|密钥|令牌",
    ),
    TellingName("secret", r"(?-i:_KEY)", r"(?s)(?=.*\d).{12,}|.{40,}"),  # CONTEXT_KEY = "context" is none
    TellingName(  # names that tell too little by themselves
        "secret",
        rf"(?-i:(?:API_KEY|PASSWORD|SECRET|TOKEN)(?:_[A-Z]+){{1,2}}|_PAT)|{EDGE}(?:creds|psk|pw|salt)|sessid|_session",
        rf"(?s).{{0,40}}?{RANDOM}.*",
    ),
    TellingName(
        "card", rf"(?:card|{EDGE}cc){_GAP}(?:number|num|no)|credit{_GAP}card|卡号", r"\d(?:[ -]?\d){11,18}"
    ),
    TellingName("card", rf"cvv|cvc|security{_GAP}code", r"\d{3,4}"),
    TellingName(
        "phone",
        rf"(?:phones?|mobile|fax|whatsapp|msisdn|{EDGE}(?:tel|cell))(?:{_GAP}(?:numbers?|num|no))?"
        r"|(?:电话|手机)(?:号码|号)?",
        r"(?!\d{4}-\d\d-\d\d\Z)\+?(?:[ .()/-]{0,3}\d){7,15}(?: ?(?:x|ext\.?) ?\d{1,6})?",
    ),
    TellingName("ssn", rf"ssn|social{_GAP}security(?:{_GAP}(?:number|no))?", r"\d{3}[ .-]?\d\d[ .-]?\d{4}"),
    TellingName("cn_id", rf"id{_GAP}(?:card|number)|身份证(?:号码|号)?", r"\d{17}[\dXx]|\d{15}"),
)
IN_A_SECRET = TellingName("secret", "", is_plain=True)  # under the `data` of a Kubernetes Secret

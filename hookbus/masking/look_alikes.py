"""What follows a telling name and is no secret: references, placeholders and source code.

A coding agent cannot edit a file whose code was masked. Each rule here is narrow all the same, since
whatever it accepts stays readable.
"""

from __future__ import annotations

import re

RANDOM = r"(?=[A-Za-z]{0,11}\d)(?=\d{0,11}[A-Za-z])[A-Za-z\d]{12}"
"""Twelve letters and digits in a row, and both: no word, name or date looks so."""

_HARMLESS = re.compile(
    rb"(?i)(?:(?:page|next|continuation|pagination|sync|cancel|cancellation|progress|eos|bos|pad|unk|per|first"
    rb"|unexpected|starting|forward|backward|sequence|(?<![a-z])lock|idempotency"
    rb"|client[_-]?request|publickey)[_ -]?token"
    rb"|(?:public|publishable|primary|foreign|sort|partition|cache|idempotency|object|s3)_key"
    rb"|boarding_pass|--no-[\w-]+)\Z"
)
_LONGEST_REFERENCE = 120  # what is rejected is read again, so only short values may be
_REFERENCE = re.compile(
    rb"\$[A-Z_][A-Z0-9_]*|\$(?:[a-z]+_)*(?:pass(?:word)?|pwd?|token|secret|key|auth)"
    rb"|\$\{\w+(?::?[-?][a-zA-Z ]*)?\}"
    rb"|(?:[~^]|[<>=]=?)\d+(?:\.[\dx*]+)+(?:-[a-z]+[.\d]*)?"  # a dependency's version
    rb"|(?:[A-Z]+_)*(?:TOKEN|KEY|SECRET|PASSWORD)"
    rb"|\$\(.*|\$?\{\{.*|\{[\w.]*\}|<[\w -]+>|%s|%\w+%|\*+|(?i:your[-_ ][a-z_ -]+)|[Tt]rue|[Ff]alse|\.\.\."
)
_CODE = re.compile(
    rb"""(?x)
      (?: null|None|nil|undefined|[Tt]rue|[Ff]alse|str|[Ss]tring|bytes|int|bool(?:ean)?|[Aa]ny|SecretStr
        | await|new|lambda|function|required|optional|write|read|none ) (?=[\s,;)}\]|]|\\n|\Z)
    | [A-Za-z_][\w.]{0,80}+  # a call or an index, though not `Pa(ss)w0rd`
      (?: [(\[] (?: [\s"'] | \{\} | [A-Za-z_.]{1,40}[ ,=(\[] ) | [(\[] [\w.]{0,40} [)\]] (?![\w!@#$%^&*]) )
    | [A-Z][A-Za-z.]{0,80}+ (?: \): | \)\ (?:->|\{) | \ \|\ None )  # a parameter's type
    | (?:self|this|os|process|env|config|settings|args|req|request|var|user|data)\.[A-Za-z_.]{1,80}+(?!\w)
    | (?:Option|Vec|Box|Arc|Result|Promise|Array|List|Map|Record|Secret)<
    | Uint8Array\b | &(?:'\w+[ ])?(?:str\b|\[)
    | [a-z_]{1,40} \[ [a-z_]{0,40} : [a-z_]{0,40} \] (?![\w!@#$%^&*])  # a slice
    | \( (?: ["'] | [A-Za-z_.]{1,40} (?:,[ ]|\(|\)[ ,]) ) | \{ \w{1,40} :[ ]  # a tuple, a dict
    | \$\( | \$?\{\{ | \{(?:[\s"'}]|\\") | [(\[][\s\]{] | [=:]\s | <[\w -]{1,40}>
    """
)
_VARIABLE = re.compile(rb"([A-Za-z_.]{1,80}+)(?:[,)}]|;?(?=\s|\Z))")
_NAME_IN_CODE = re.compile(rb"(?:\n {4,}|self\.|this\.|const |let |var )[\w.]+\Z")


def is_harmless(name: bytes) -> bool:
    """It ends like a secret's name and is none. Without `next_token`, an agent cannot turn the page."""
    return _HARMLESS.search(name) is not None


def is_reference(value: bytes) -> bool:
    """`$TOKEN`, `{{ secrets.X }}` or `<your key>`: it says where a secret goes, and is none."""
    return len(value) <= _LONGEST_REFERENCE and _REFERENCE.fullmatch(value) is not None


def is_expression(text: bytes, start: int) -> bool:
    return _CODE.match(text, start) is not None


def is_variable(text: bytes, start: int, lead: bytes, separator: bytes) -> bool:
    """Whether the bare word at `start` names something. `lead` is the text up to the separator."""
    if not (variable := _VARIABLE.match(text, start)):
        return False
    word, goes_on = variable[1], variable[0][-1:] in b",)}"
    if separator.endswith(b" = "):  # `self.token = other`, though not `password = other` in settings
        return _NAME_IN_CODE.search(lead) is not None
    if separator[:1] in b"\"'":  # `{"token": other}`: JSON would have quotes
        return goes_on
    if separator == b": " and word[:1].isupper():  # `client_secret: ClientSecret`
        return lead.replace(b"_", b"").endswith(word.lower())
    return goes_on and lead.endswith(word.rpartition(b".")[2])  # `connect(password=password)`

"""Tells a secret from what only looks like one: code, a placeholder or a sentence.

Records hide whatever stands under a telling name, except for a few plain look-alikes. A model must read a
file as it is to edit it, so with `evidence` a value has to look like a secret too: made by a machine, or
chosen by a person as a password.
"""

from __future__ import annotations

import re

from hookbus.masking.detector import before

# Look-alikes, which are never masked. Each rule is narrow, since whatever it accepts stays readable.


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
_BARE_WORD = re.compile(rb"([A-Za-z_.]{1,80}+)(?:[,)}]|;?(?=\s|\Z))")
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
    if not (variable := _BARE_WORD.match(text, start)):
        return False
    word, goes_on = variable[1], variable[0][-1:] in b",)}"
    if separator.endswith(b" = "):  # `self.token = other`, though not `password = other` in settings
        return _NAME_IN_CODE.search(lead) is not None
    if separator[:1] in b"\"'":  # `{"token": other}`: JSON would have quotes
        return goes_on
    if separator == b": " and word[:1].isupper():  # `client_secret: ClientSecret`
        return lead.replace(b"_", b"").endswith(word.lower())
    return goes_on and lead.endswith(word.rpartition(b".")[2])  # `connect(password=password)`


# Evidence that a value is real


_GLANCE = 256  # of a long value

_PIECE = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_UNSPEAKABLE = re.compile(rb"(?i)[^aeiouy]{5}|q[^u]|j[^aeiousw]|[vz][^aeiouyzlr]|x[^aeiouycpthm]|[aeiou]{4}")
_VOWEL = re.compile(rb"(?i)[aeiouy]")
_TERMS = re.compile(
    rb"(?i)(?:sha|md|base|b|utf|latin|u?int|float|aes|rsa|pkcs|[ehpr]s|oauth|ed|x|v|p|ec|s)-?"
    rb"(?:25519|509|512|384|256|128|64|32|16|12|[1-8])(?!\d)|https?|html|xml|jw[tkse]|[cx]srf|ssh|tls|ssl|sql"
)
_HEX = re.compile(rb"(?=[a-fA-F-]*\d)(?=[\d-]*[a-fA-F])[0-9a-fA-F-]{16,}")

_STAND_IN = re.compile(
    rb"(?i)your|example|sample|dummy|fake|mock|placeholder|redacted|change.?(?:me|it|this)|replace|\Atest"
    rb"|(?<![a-z\d])(?:test|foo|bar|baz|todo|none|null|here|insert|invalid|wrong|bad|not)(?![a-z\d])"
)
_FILLER = re.compile(rb"(?i)x{5}|\*{3}|\.\.\.|\xe2\x80[\xa6\xa2]|\A(.)\1+\Z")
_ABOUT_SECRETS = re.compile(rb"(?i)pass|pwd|secret|token|key|auth|credential|cookie")
_USUAL_WORDS = re.compile(
    rb"(?i)(?:my|the|some)?[_-]?(?:pass(?:word|phrase|wd)?|secret|token|user(?:name)?|admin|string)"
    rb"|postgres(?:ql)?|mongodb|minioadmin|localhost|anonymous@?|hidden|required|optional|default|undefined"
    rb"|unknown|include|inherit|enabled|disabled|boolean"
)
_OF_A_FIXTURE = re.compile(rb"(?:password|secret)(?:\d|1234?)")
_SOMETHING_ELSE = re.compile(
    rb"""(?x)
      .*? (?: \$\{[\w.]+(?![^}:]) | \$\([a-zA-Z_]{2} | \{\{.*\}\} | \{\{\ | <%[=-] | %\(\w+\) )  # a template
    | .*? <[A-Za-z_ -]{3,}> | %env\( | [a-z_:\d]+ (?:\|[a-z_]{3,}(?::\w+)?)+ \Z  # or rules for a form
    | (?:.*[\s:=/_.-])? (?: [#$]?\{[$A-Za-z_.]{2,}[\w.!:\[\]'"]*(?:\}|\Z) | %[sdvq](?!\w) | \{\d?\} )
    | \.\$\w | \$[a-z_]+\d?\Z | \$[A-Z_]+\d?\Z | [A-Z]+\d?(?:_[A-Z]+\d*)+\Z  # a variable
    | [~^<>=v ]* \d+ (?:\.[\dx*]+)+ (?: [-+ ,][\w.<>=|^~ -]* | [a-z]{1,4}\d+ )? \Z  # a version
    | [a-z][a-z+]+:// | (?:urn|arn|npm|file|env|vault|workspace): | sha\d+[-:]  # where it is, or its digest
    | (?:~|\.\.?)? (?:/[a-z_.][a-z\d_.-]*)+ /? \Z | [\w./-]+ \.(?:json|pem|key|txt|ya?ml|[jt]s|py|p12|crt) \Z
    | \$?[a-zA-Z_]+\d? (?: (?:\.|::) [a-zA-Z_]+\d? ){2,} \Z  # a qualified name
    | -?0x (?: [0-9a-fA-F]{1,16} | [0-9a-fA-F]{40} ) \Z | \#[0-9a-fA-F]{6,8} \Z  # number, wallet, colour
    | \d+(?:,\d+)+\Z | \d{4}-\d\d-\d\d | [\w.+-]+@[a-z.-]+\.[a-z]{2,4}\Z  # a date, an e-mail address
    | \^ .* \$\Z | .* (?: \\[dsw][+*{] | \[[aA0]-[zZ9] | \(\?[:P] | \\[uUx][0-9a-fA-F]{2} )  # a pattern
    """
)
# Without quotes: a member, a call, an index, a type, a pointer or a number's cast.
_EXPRESSION = re.compile(
    rb"""(?x) [&*!@:$\\.=-]* (?:
      [A-Za-z_$][\w$]* (?: (?:[?!]?\.|::|->) [A-Za-z_$\#][\w$]* )+ (?: [!?]*[(\[<{:].* | [!?\]*]* )
    | [A-Za-z_]\w* !? (?: [(\[{] (?: .*[)\]}] | [\w.&*"'$:\[\]>-]* ) | <[\w:&'\[\], <>{|]* )
    | (?<=[&*:$@!.]) (?:[A-Za-z_]+|u?int\d+) | [(\[{<] (?: .*[)\]}>] | [\w.]* ) | \[\].*
    ) \Z"""
)
_NAME = re.compile(rb"[A-Za-z_$][\w$]*")
_VARIABLE = re.compile(rb"_\w+|[a-z]+\d?(?:_[a-z]+\d*)+|[a-z]*(?i:password|secret|token|key)\d")
_ENCODED = re.compile(rb"[\w+/=.~:%|-]+")
_LABEL = re.compile(rb"[a-z]\d*[_./:-]|\\")
_ENDS_CHOSEN = re.compile(rb"\d[!@#$%^&*]\Z|[a-z]\d+\Z")
_COOKIES = re.compile(rb"[A-Za-z_][\w.-]*=[^\s;=]")

# Where a bare word can only be text: an environment variable, an option, a URL, an element or a header.
_IN_A_SETTING = re.compile(
    rb"""(?x)(?: (?<![a-z.$])[A-Z][A-Z\d_]++(?:=|\ [?:]=\ |:\ |:-) | \s--?[\w-]++[=\ ] | \ -p | [?&]\w++=
    | ://[^\s/]*: | \s-u\ ?[^\s:]++: | [\w"]>\s*+ | CDATA\[ | (?i:bearer|basic)[ ]
    | ;\ ?P(?:assword|wd)= )["']?\Z"""
)
_OPENS_A_LINE = re.compile(
    rb"\n(?:\ *\d+(?:[\t:]|\xe2\x86\x92))?(?:[ \t]*(?:- )?[\w.-]+: |[\w.-]+=|[\w-]+(?>\.[\w-]+)*+ *= *)\Z"
)
_LINE_END = re.compile(rb"[ \t]*(?:\Z|#|\r?\n(?![ \t]*[)}\]]))")
_OPERATOR = re.compile(rb" (?:&&|\|\||\?\??|[=!]==?|=>|\+) ")
_CODE_GOES_ON = re.compile(rb"[,)}\]]|;(?!\w)| (?:[-+*/?=<!{]|\|\| |(?:if|or|and|as|for|in)\b)")


def is_random(value: bytes) -> bool:
    """Made by a machine: too much of it is neither a word nor a term such as `sha256`."""
    value = value[:_GLANCE]
    if _HEX.fullmatch(value):
        return True
    pieces = _PIECE.findall(_TERMS.sub(b" ", value) if len(value) < 64 else value)
    noise = sum(len(piece) for piece in pieces if not _is_word(piece))
    is_choppy = noise >= 4 and value.isalnum() and len(value) < len(pieces) * 2.7  # as in `vcQOsWyl`
    return is_choppy or (noise >= 6 and noise * 3 >= sum(map(len, _PIECE.findall(value))))


def _is_word(piece: bytes) -> bool:
    is_long_enough = len(piece) >= (4 if piece.isupper() else 3)
    return is_long_enough and _VOWEL.search(piece) is not None and not _UNSPEAKABLE.search(piece)


def is_real_token(kind: str, text: bytes, start: int, end: int) -> bool:
    """For what has a vendor's shape. `ghp_xxxxxxxx…` and `hb_buffer_set_…` have one too."""
    value = text[start : min(end, start + _GLANCE)]
    is_words = re.fullmatch(rb"(?>(?:[a-z]{1,14}\d{0,5}|[A-Z]{1,14}|\d{1,3})(?:[_./-]|\Z)){3,}+", value)
    return not (is_words or re.search(rb"(?i)x{8}|[_/-](?:your|fake|dummy|placeholder)", value))


def has_key_material(kind: str, text: bytes, start: int, end: int) -> bool:
    """Code that reads or writes a private key has its first and last lines, and nothing between them."""
    return any(map(is_random, re.findall(rb"[A-Za-z0-9+/]{24,}", text[start : min(end, start + 2048)])))


def is_real_value(kind: str, text: bytes, start: int, end: int) -> bool:
    """For what a name or a command says is a secret. The text around it tells a literal from code."""
    value, lead = text[start : min(end, start + _GLANCE)], b"\n" * (start < 80) + before(text, start, 80)
    is_setting = _IN_A_SETTING.search(lead) is not None
    if _COOKIES.match(value) and b"cookie" in lead[-24:].lower():
        cookies = re.findall(rb"=([^\s;]{8,})", value)
        return any(is_random(cookie) and is_real_literal(kind, cookie) for cookie in cookies)
    if lead.endswith((b'"', b"'", b"`")):
        return is_real_literal(kind, value, is_setting=is_setting and not _ABOUT_SECRETS.search(value))
    if _EXPRESSION.match(value) and not _has_random_run(value, 20 if b"." in value else 16):
        is_password = is_setting and is_random(value) and not text.startswith((b",", b")"), end)
        return is_password and is_real_literal(kind, value)
    if is_setting:
        return is_real_literal(kind, value, is_setting=True)
    if _ENCODED.fullmatch(value) and is_random(value):
        return is_real_literal(kind, value)
    if b"\n" in value:
        return _has_random_run(value, 12)
    return _is_real_word(kind, value, lead, text[end : end + 80])


def _is_real_word(kind: str, value: bytes, lead: bytes, rest: bytes) -> bool:
    """`password: x` is a line of YAML, or of code. As a line of its own, it is more likely a setting."""
    if _CODE_GOES_ON.match(rest) or _VARIABLE.fullmatch(value) or _OPERATOR.search(value):
        return False
    is_a_line = bool(_OPENS_A_LINE.search(lead) and _LINE_END.match(rest))
    if re.search(rb"[(\[{<]|\A[:=]|\?\w+:", value) and not is_a_line:
        return False
    if _NAME.fullmatch(value) and not re.search(rb"\d", _TERMS.sub(b"", value)):  # a variable, or a type
        is_a_line = is_a_line and value.islower() and not _ABOUT_SECRETS.search(value) and lead[-2:] != b"= "
    return is_real_literal(
        kind, value, is_setting=is_a_line and (kind == "password" or not _LABEL.search(value))
    )


def is_real_literal(kind: str, value: bytes, *, is_setting: bool = False) -> bool:
    """In a setting, where no label and no name of something would stand, mere words are a password too."""
    value = value[:_GLANCE]
    if len(value) < 6 or _FILLER.search(value) or _SOMETHING_ELSE.match(value):
        return False
    if _has_random_run(value, 16):
        return True
    if _STAND_IN.search(value) or _USUAL_WORDS.fullmatch(re.sub(rb"%[2-5][0-9A-F]|[/:;?*]", b"", value)):
        return False
    if not is_setting and _OF_A_FIXTURE.fullmatch(value):
        return False
    is_password, is_about_secrets = kind == "password", _ABOUT_SECRETS.search(value) is not None
    if re.fullmatch(rb"[a-z]{3,}(?:[ -][a-z]{3,}){3,}", value):  # a passphrase
        return (is_password or is_setting) and not is_about_secrets
    has_a_sign = re.search(rb"\d|.[!@#$%^&*+?~]", _TERMS.sub(b"", value)) is not None  # as `Summer2024!` has
    if b" " in value:
        return is_password and has_a_sign and value.count(b" ") < 3 and _ENDS_CHOSEN.search(value) is not None
    if not (value.isascii() or has_a_sign):  # a label in another language
        return False
    if is_random(value):
        return is_password or (len(value) >= 8 and value not in b"01234567890")
    if has_a_sign:
        return is_password or is_setting or not (len(value) < 8 or is_about_secrets or _LABEL.search(value))
    if is_password and not is_about_secrets and len(value) >= 8 and _has_stray_capitals(value):
        return True
    if is_password:
        return is_setting and len(value) >= 8 and not (is_about_secrets and _LABEL.search(value))
    return is_setting and len(value) >= 12 and value.isalpha() and not is_about_secrets


def is_stand_in(value: bytes) -> bool:
    """For what is secret whatever it looks like, unless it only marks where a secret goes."""
    value = value[:_GLANCE]
    is_template = re.search(rb"\{\{|\$[{(]|<[\w -]+>", value) or _FILLER.search(value)
    return bool(is_template or _STAND_IN.search(value)) and not _has_random_run(value, 16)


def _has_stray_capitals(value: bytes) -> bool:
    """Ten random letters may all be speakable, but their capitals do not start words."""
    pieces = _PIECE.findall(_TERMS.sub(b"", value))
    return value.isalpha() and len(pieces) > 2 and sum(not _is_word(piece) for piece in pieces) > 1


def _has_random_run(value: bytes, length: int) -> bool:
    return any(len(run) >= length and is_random(run) for run in re.findall(rb"[A-Za-z0-9]+", value))

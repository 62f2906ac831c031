"""Reads the value that follows a name in JSON, YAML, env files, headers, URLs, commands and code."""

from __future__ import annotations

import re

from hookbus.masking.detector import Span, before
from hookbus.masking.evidence import is_expression, is_reference, is_variable

# A password may hold `;` or `>`, and a text does not say whether a shell will read it. So what follows the
# operator decides whether the next command, or the file of a redirection, begins there.
_COMMAND = rb"[a-z][a-z_-]{1,30}+\d?"
_PATH = rb"(?:(?:\.\.?|~|\$\w++)/|/(?=[a-z]++/)|%b(?=[./][a-z]))[\w./-]{1,200}+" % _COMMAND
_ENDS = rb"(?=[\s;&|<>)`]|\Z)"
_OPERATOR = rb"[;|&<>]"

# Hardly any password holds this.
_PLAINLY_NEXT = rb"(?:(?:;|&&|\|\|?)(?:[a-z]{2,12})?[ ]|%b{1,2}%b%b)" % (_OPERATOR, _PATH, _ENDS)
_LIKELY_NEXT = re.compile(
    rb"%b|&&|\|\||(?:%b{1,3}+[ ]?|\$\(|`)(?:%b|%b)%b" % (_PLAINLY_NEXT, _OPERATOR, _PATH, _COMMAND, _ENDS)
)
_SUBSTITUTION = re.compile(rb"(?:\$\(|`)(?:%b|%b)%b" % (_PATH, _COMMAND, _ENDS))
_COOKIE = re.compile(rb"; [\w.-]+=")


# What stands between a name and its value.
_CLOSE = r"""\\*["']?\]?"""
_ATTRIBUTES = r"""(?:\s+[\w:-]+="[^"<>\n]*")*"""
SEPARATOR = "|".join(
    (
        rf"""{_CLOSE},?\s*\\*["']?(?i:(?:parameter)?value){_CLOSE} ?: *""",  # name: DB_PASSWORD, value: …
        rf"""["']{_ATTRIBUTES}\s+value=""",  # <add key="ApiKey" value=…
        r": ?(?:&(?:'static )?)?[\w.\[\]?]+(?: \| \w+)? = ",  # password: str = …
        r"(?: +(?:string|\[\]byte)|\[\d*\]) += ",  # var password string = …, char password[] = …
        rf"{_CLOSE}[ \t]*(?:=>|:{{1,3}}=|[?+]=|[:=]|：|%3[AD])[ \t]*",
        rf'(?:</(?:key|name)>\s*<(?:string|value)|")?{_ATTRIBUTES}>',  # <password>…
    )
)
_NEAR = (
    r"""\(|["'], *| +""",  # setPassword("…"), getenv("PASSWORD", "…"), #define PASSWORD "…"
    rf"{_CLOSE}\)? ?(?:[=!]==?|\|\|=?|\?\?|\?:|<-|or) ?",  # password == "…", env.PASSWORD || "…"
    r" ?[:=] ?[(\\]?\r?\n\s*",  # on the next line
    r'" \{\s+(?:\w+ += [^\n]*\n\s*)*default += ',  # variable "password" { default = "…"
)
BEFORE_A_LITERAL = rf"""(?:{"|".join(_NEAR)})["']"""

_SCHEME = re.compile(rb"(?i)(?:bearer|basic|token|bot|negotiate|ntlm|apikey)(?: ++|\Z)")
_WRAPPER = rb"(?:String::from|Some|\[\]byte|Secret(?:Str|String)?|\w{1,12}\.String|Buffer\.from)\("
_OPENING = re.compile(rb"""(?:\[ ?|%b)?[bfru@]?(\\{0,7}["'`])""" % _WRAPPER)
_INSIDE_QUOTES = {quote: re.compile(rb"(?>[^\\\n%b]|\\.)*+" % quote) for quote in (b'"', b"'", b"`")}
_MORE_ITEMS = re.compile(rb"""(?>["'], ?["'][^"'\n]*+)*+""")
_BLOCK = re.compile(rb"[|>][+-]?\r?\n( ++)([^\n]*+(?>\n\1[^\n]*+)*+)")

# Where a value without quotes ends: before the next command, the next field, or Chinese punctuation.
_WORD = re.compile(
    rb"""(?x)(?>
      (?! %b | &[a-z_]{4,32}= | ;[A-Z][a-z][A-Za-z ]{2,30}= | \xe3\x80 | \xef\xbc )
      (?: [^\s"'\\] | \\(?![nr"']) | ["'](?=\w) )
    )*+"""
    % _PLAINLY_NEXT
)
_PARAMETER = re.compile(rb"""[^\s"'\\&#]*+""")
_ELEMENT = re.compile(
    rb"\s*+(?:<!\[CDATA\[\s*+([^\n<]{1,4096}?)\s*+\]\]>|([^<>\s]++(?>[ \t]++[^<>\s]++)*+)\s*+</)"
)
_WITH_A_DEFAULT = re.compile(rb"\$\{\w++:?-([^\s{}]++)\}")
_DEFAULT = re.compile(rb"-([^\s{}$]*+)\}")  # ${PASSWORD:-…}
_HEADER = re.compile(rb"""(?>[^\r\n"'`\\=]|="[^"\s]*+"|=)*+""")
_LINE = re.compile(rb"(?>[^\r\n ]| (?!#))*+")

_NAME_OPENS_LINE = re.compile(rb"\n[ \t]*(?:- )?[\w.-]+\Z")
_NAME_OF_ELEMENT = re.compile(  # Android's <string name="password"> is a label
    rb'<(?:(?:property|entry|param|setting|item) (?:name|key)="[\w.-]+'
    rb'|string name="\w*(?i:key|secret|token))\Z'
)
_NAME_IN_QUERY = re.compile(rb"[?&][\w.-]+\Z")
_NAME_OF_HEADER = re.compile(rb"(?i)(?:cookie|authorization)\Z")


def read_argument(text: bytes, start: int) -> Span | None:
    """One word, or what is inside the quotes."""
    return _read(text, start, _WORD)


def read_value(text: bytes, name_end: int, start: int) -> Span | None:
    """The value at `start`, whose end depends on the syntax around its name."""
    separator, lead = text[name_end:start], before(text, name_end, 80)
    if name_end < 80:
        lead = b"\n" + lead
    if separator.endswith(b">") and not separator.endswith(b"=>"):
        if separator.startswith(b'"') and not _NAME_OF_ELEMENT.search(lead):  # <label for="password">
            return None
        element = _ELEMENT.match(text, start)
        return element and _unless_reference(text, *element.span(element.lastindex or 0))
    if separator == b":" and text.startswith(b":", start):  # `Token::new`
        return None
    if separator == b":" and (default := _DEFAULT.match(text, start)):
        return _unless_reference(text, *default.span(1))
    if is_variable(text, start, lead, separator):
        return None
    if block := _BLOCK.match(text, start):
        return block.span(2)
    if _NAME_IN_QUERY.search(lead):
        return _read(text, start, _PARAMETER)
    if separator.startswith(b":") and _NAME_OF_HEADER.search(lead):
        return _read(text, start, _HEADER)
    if separator.strip() == b":" and _NAME_OPENS_LINE.search(lead):
        return _read(text, start, _LINE)
    return _read(text, start, _WORD)


def _read(text: bytes, start: int, unquoted: re.Pattern[bytes]) -> Span | None:
    if opening := _OPENING.match(text, start):
        return _read_quoted(text, opening)
    if is_expression(text, start):
        return None
    start = _after_scheme(text, start)
    value = text[start : _end_of(unquoted, text, start)]
    if is_reference(value.rstrip(b",; ")):
        return None
    return _unless_reference(text, start, start + len(value.rstrip(b",;)}] ")))


def _read_quoted(text: bytes, opening: re.Match[bytes]) -> Span | None:
    quote, start = opening[1], opening.end()
    if text.startswith((b") ", b"); ", b", ", b" + "), start):
        return None  # the quote closed a prompt: input("Password: ")
    if quote in _INSIDE_QUOTES:
        if text.startswith(quote * 2, start):  # a triple quote
            start += 2
        end = _end_of(_INSIDE_QUOTES[quote], text, start)
        if opening[0].startswith(b"["):
            end = _end_of(_MORE_ITEMS, text, end)
    else:  # JSON inside JSON: the value ends at a quote with as many backslashes
        end = _end_of(re.compile(rb"(?>(?!(?<!\\)%b).)*+" % re.escape(quote)), text, start)
    if not text.startswith(quote, end) and text[start : start + 1] in b"),;+ ":
        return None  # this quote closed a prompt too
    return _unless_reference(text, _after_scheme(text, start, end), end)


def _after_scheme(text: bytes, start: int, end: int | None = None) -> int:
    """`Bearer` stays readable."""
    scheme = _SCHEME.match(text, start, len(text) if end is None else end)
    return scheme.end() if scheme else start


def _end_of(pattern: re.Pattern[bytes], text: bytes, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start


def _unless_reference(text: bytes, start: int, end: int) -> Span | None:
    if start >= end or is_reference(text[start:end]):
        return None
    return default.span(1) if (default := _WITH_A_DEFAULT.match(text, start, end + 1)) else (start, end)


def end_for_a_reviewer(text: bytes, start: int, end: int) -> int:
    """A reviewer must see every command, even at the price of a password's last few letters."""
    quote = text[start - 1 : start]
    if quote == b"'":
        return end
    pattern = _SUBSTITUTION if quote == b'"' else _LIKELY_NEXT
    for found in pattern.finditer(text, start, end + 256):
        if found.start() < end and not _COOKIE.match(text, found.start()):
            return start + len(text[start : found.start()].rstrip())
    return end

"""E-mail addresses and phone numbers."""

from __future__ import annotations

import re

from hookbus.masking.detector import EDGE, NUMBER_EDGE, Detector, Span, before
from hookbus.masking.numbers import SPACE, ends_at

# Latin, Greek and Cyrillic letters. Chinese is left out: it has no spaces to show where an address starts.
_LETTER = r"[A-Za-z]|[\xc3-\xd3][\x80-\xbf]"
_EMAIL = (
    rf"(?:\w|[OoDd]'|{_LETTER})(?:[\w.+-]|[OoDd]'|{_LETTER})*(?:@|%40)"
    rf"(?:(?:[0-9-]|{_LETTER})+\.)+(?:xn--[a-z0-9]+|(?:{_LETTER}){{2,}})"
)
_NOT_AN_ADDRESS = re.compile(
    rb"\Agit@|@v?\d+\.\d+\.|\.(?:png|jpe?g|gif|svg|webp|js|css|json|tgz|service|socket|timer)\Z"
)
_URL_LOGIN = re.compile(rb"""://(?:[^\s:/"]*:(?!\d+[/?#])(?:[^\s/"]*|[^\s@"]*))?\Z""")


def _email(text: bytes, start: int, end: int) -> Span | None:
    if _NOT_AN_ADDRESS.search(text[start:end]) or text.startswith((b":/", b":~"), end):  # scp's user@host:/
        return None
    if before(text, start + 2, 3) == b"\\n@":  # a decorator, in JSON-escaped code
        return None
    return None if _URL_LOGIN.search(before(text, start, 200)) else (start, end)


# A bare run of digits is an id far more often than a phone number, so a number needs a layout that only
# phone numbers have, or a word beside it that says what it is.
_NEXT_DIGIT = rf"(?:{SPACE}?\(?\d\)?)"
_ANY_NUMBER = rf"\+?\(?\d\)?{_NEXT_DIGIT}{{6,14}}"
_LAYOUTS = (
    rf"\(?\+[1-9]\)?{_NEXT_DIGIT}{{7,15}}",  # +44 20 7946 0958
    rf"(?:(?:00)?1{SPACE})?[2-9]\d\d{SPACE}\d{{3}}{SPACE}\d{{4}}|\d{{3}}-\d{{3}}-\d{{4}}",  # 415-555-0132
    rf"(?:1 ?)?\(\d{{2,5}}\){SPACE}?\d{{3,5}}{SPACE}?\d{{3,4}}",  # (08) 5550 1234
    rf"0[1-9]\d{{0,3}}{SPACE}\d{{3,4}}(?:{SPACE}\d{{2,4}}){{1,3}}",  # 020 7946 0958
    r"0[1-9]\d{0,2}(?:(?: \d\d){3,4}|(?:\.\d\d){3,4}|(?:-\d\d){3,4})",  # 01 99 00 12 34
    r"0[1-9]\d{1,3}[ -]\d{6,8}",  # 07700 900123
    rf"00[1-9]\d{{0,2}} \d{_NEXT_DIGIT}{{7,11}}",  # 0044 20 7946 0958
    r"1[3-9]\d[ -]\d{4}[ -]\d{4}",  # 138 0013 8000
)
_LINES = (
    r"(?:tele|cell)?phone|mobile|cell|fax|tel|telefono?|t(?:é|e)l(?:é|e)phone|hotline|landline|whatsapp|sms"
)
_VERBS = (
    r"(?:call|ring|text|reach|contact|message) (?:me|us|him|her|them|back)|(?:my|his|her) number"
    r"|dial|answer(?:s|ing)? (?:at|on)|messages? (?:to|on)|reached (?:at|on)"
)
_WORD_BEFORE = (
    rf"{EDGE}(?i:(?:{_LINES}|{_VERBS})(?: [a-z]+){{0,3}}[^\w(+]{{1,4}}"
    r"|(?:call|text) |(?:desk|office|home|work):\s)"
    r"|(?:电话|手机|電話|携帯)(?:[\xe3-\xef]..){0,4}[: ]{0,2}"
)
_WORD_AFTER = r"[ -]\(?(?i:office|fax|mobile|cell)"
_CHINESE = r"[\xe4-\xe9][\x80-\xbf]{2}(?:\xef\xbc.|[:, ]){0,2}"

_EXTENSION = re.compile(rb" ?(?:x|ext\.?) ?\d{1,6}")
_SOMETHING_ELSE = re.compile(
    rb"""(?x)\+?(?:
      (?:19|20)\d\d([.-])[01]\d\1[0-3]\d(?:\ .*)? | [0-3]\d([ .-])[0-3]\d\2(?:19|20)\d\d(?:\ .*)?  # a date
    | (?<=\+)\d{1,9} | \d+\.\d{1,9} | [1-9]\d{0,2}(?:[ .]000)+  # an amount
    | (?:(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)(?:\.|\Z)){4}  # an IP address
    )"""
)


def _phone(text: bytes, start: int, end: int) -> Span | None:
    if text.endswith(b")", start, end):
        end -= 1
    if text.startswith(b"(", start) and text.find(b")", start, end) < 0:
        start += 1
    if _SOMETHING_ELSE.fullmatch(text, start, end):
        return None
    if extension := _EXTENSION.match(text, end):
        end = extension.end()
    return (start, end) if ends_at(text, end) else None


def _phone_by_layout(text: bytes, start: int, end: int) -> Span | None:
    number = text[start:end]
    if number.startswith(b"0") and not 10 <= len(re.findall(rb"\d", number)) <= 15:
        return None
    if number[:1].isdigit() and re.fullmatch(rb"\d[:-]|[A-Z]-", before(text, start, 2)):
        return None  # the rest of a time or of a longer code
    if re.match(rb"-\d", text[end : end + 2]):
        return None
    return _phone(text, start, end) or _without_last_group(text, start, end)


def _without_last_group(text: bytes, start: int, end: int) -> Span | None:
    """In `+44 20 7946 0958 9am` the shape took a digit of the next word."""
    space = text.rfind(b" ", start, end)
    return _phone(text, start, space) if text.startswith(b"+", start) and space > start + 10 else None


def _phone_before_word(text: bytes, start: int, end: int) -> Span | None:
    return _phone(text, start, start + len(re.sub(rb"\D+\Z", b"", text[start:end])))


DETECTORS = (
    Detector("email", _EMAIL, _email),
    Detector("phone", "|".join(_LAYOUTS), _phone_by_layout, NUMBER_EDGE, short=True),
    Detector("phone", _ANY_NUMBER, _phone, after=_WORD_BEFORE),
    Detector("phone", _ANY_NUMBER + _WORD_AFTER, _phone_before_word),
    Detector("phone", r"1[3-9]\d{9}", _phone, after=_CHINESE),
)

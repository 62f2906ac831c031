"""Detectors of personal data: cards, IBANs, identity numbers, e-mail addresses and phone numbers."""

from __future__ import annotations

import re

from hookbus.masking.detector import EDGE, NUMBER_EDGE, Detector, Span, before

_SPACE = r"(?:[ .-]|\xc2\xa0|\xe2\x80[\x89\x91\x93\xaf])"  # with the spaces and dashes of word processors

_ISSUED = re.compile(
    rb"""(?x)
      4\d{12}(?:\d{3}){0,2}                              # Visa
    | (?:5[1-5]|2[2-7])\d{14}                            # Mastercard, Mir
    | 3[47]\d{13}                                        # American Express
    | 3[0689]\d{12}(?:\d\d)?                             # Diners Club
    | 35\d{14,17} | (?:1800|2131)\d{11}                  # JCB
    | (?:6\d|5[06-8])\d{11,17} | (?:8[12]\d\d|9792)\d{12} # Discover, UnionPay, Maestro, RuPay, Troy
    | (?:50(?:18|20|38)|5[6-8]\d\d|6304|6390|67(?:59|6[1-3])|0604)\d{8}  # Maestro's shortest
    """
)
_DOUBLED = bytes.maketrans(b"0123456789", b"0246813579")
_DIGITS = re.compile(rb"\d+")

_IBAN_LENGTHS = {
    15: "NO",
    16: "BE",
    18: "DK FI FK FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST",
    26: "IS TR",
    27: "BI DJ FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU YE",
    31: "MT SC",
    32: "LC",
    33: "RU",
}
_IBAN_OF = {
    country.encode(): re.compile(rf"\w\w(?:{_SPACE}?[A-Za-z0-9]){{{length - 2}}}(?![A-Za-z0-9])".encode())
    for length, countries in _IBAN_LENGTHS.items()
    for country in countries.split()
}

_GOES_ON = re.compile(rb"[A-Za-z0-9]|\.(?!0(?!\d))\d|-[0-9a-fA-F]{12}")


def _ends_at(text: bytes, end: int) -> bool:
    """Whether a number really ends here, and does not go on as a hash, a UUID or a decimal."""
    return not _GOES_ON.match(text, end)


def _is_card(digits: bytes) -> bool:
    """An issuer's prefix and length, and Luhn's checksum."""
    if not _ISSUED.fullmatch(digits):
        return False
    return (sum(digits[-1::-2] + digits[-2::-2].translate(_DOUBLED)) - ord("0") * len(digits)) % 10 == 0


def _card(text: bytes, start: int, end: int) -> Span | None:
    """The last groups may be something else, such as the expiry date."""
    digits = b""
    found = None
    for group in _DIGITS.finditer(text, start, end):
        digits += group[0]
        if len(digits) == 12 and not before(text, start, 1).isspace():
            continue  # outside a sentence, twelve digits are nearly always a cloud account's id
        if _is_card(digits) and _ends_at(text, group.end()):
            found = start, group.end()
            if len(digits) == 16:
                break
    return found


def _iban(text: bytes, start: int, end: int) -> Span | None:
    if not (match := _IBAN_OF[text[start : start + 2].upper()].match(text, start)):
        return None
    if b"-" in match[0] and match[0][4:5] != b"-":
        return None  # an id with dashes
    plain = re.sub(rb"\W", b"", match[0]).decode()
    number = "".join(str(int(character, 36)) for character in plain[4:] + plain[:4])
    return match.span() if int(number) % 97 == 1 else None


def _cn_id(text: bytes, start: int, end: int) -> Span | None:
    """ISO 7064's MOD 11-2, in which X is ten."""
    values = [int(digit, 11) for digit in text[start:end].decode().upper().replace("X", "A")]
    valid = sum(value << place for place, value in enumerate(reversed(values))) % 11 == 1
    return (start, end) if valid and _ends_at(text, end) else None


def _ssn(text: bytes, start: int, end: int) -> Span | None:
    in_longer_code = re.match(rb"-\d", text[end : end + 2]) or re.match(rb"\d-", before(text, start, 2))
    unissued = text.startswith(b"000", start) or text.endswith(b"0000", start, end)
    return (start, end) if _ends_at(text, end) and not (in_longer_code or unissued) else None


_CARD_START = r"(?:[2-6]\d{3}|8[12]\d\d|9792|1800|0604)"
_CARD_REST = rf"\d{{8,15}}|{_SPACE}\d{{4,6}}{_SPACE}\d{{4,6}}(?:{_SPACE}\d{{1,7}}){{0,2}}"
_COUNTRY = "|".join(country.decode() for country in _IBAN_OF)
_IBAN_GROUPS = r"(?: ?\d\d(?:(?: |\xc2\xa0)?[A-Za-z0-9]{4}){2}|\d\d(?:-[A-Z0-9]{4}){2}-)"
_CN_ID = r"[1-8]\d{5}(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d{4}[\dXx]"  # region, date of birth, serial, check


# msgpack's integers and floats in the ranges of cards with 13 to 16 digits. Unix times in milliseconds and
# microseconds fall outside. Longer numbers are nearly always ids, so they count only under a telling name.
PACKED_CARD = r"[\xcf\xd3]\x00(?:\x00[\x03-\xff]|[\x01\x07-\x23])|\xcb(?:\x42[\x8d-\xff]|\x43[\x00-\x41])"


def is_card_number(number: float) -> bool:
    in_range = 4e12 <= number < 5e14 or 2e15 <= number < 1e16
    return in_range and number == int(number) and _is_card(b"%d" % number)


# E-mail addresses and phone numbers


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
_NEXT_DIGIT = rf"(?:{_SPACE}?\(?\d\)?)"
_ANY_NUMBER = rf"\+?\(?\d\)?{_NEXT_DIGIT}{{6,14}}"
_LAYOUTS = (
    rf"\(?\+[1-9]\)?{_NEXT_DIGIT}{{7,15}}",  # +44 20 7946 0958
    rf"(?:(?:00)?1{_SPACE})?[2-9]\d\d{_SPACE}\d{{3}}{_SPACE}\d{{4}}|\d{{3}}-\d{{3}}-\d{{4}}",  # 415-555-0132
    rf"(?:1 ?)?\(\d{{2,5}}\){_SPACE}?\d{{3,5}}{_SPACE}?\d{{3,4}}",  # (08) 5550 1234
    rf"0[1-9]\d{{0,3}}{_SPACE}\d{{3,4}}(?:{_SPACE}\d{{2,4}}){{1,3}}",  # 020 7946 0958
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
_NOT_A_PHONE = re.compile(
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
    if _NOT_A_PHONE.fullmatch(text, start, end):
        return None
    if extension := _EXTENSION.match(text, end):
        end = extension.end()
    return (start, end) if _ends_at(text, end) else None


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
    Detector("iban", rf"(?i:{_COUNTRY}){_IBAN_GROUPS}", _iban, NUMBER_EDGE, short=True),
    Detector("cn_id", _CN_ID, _cn_id, NUMBER_EDGE, short=True),
    Detector("card", rf"{_CARD_START}(?:{_CARD_REST})", _card, NUMBER_EDGE, short=True),
    Detector("ssn", r"\d{3}-\d\d-\d{4}", _ssn, short=True),
    Detector(
        "ssn",
        r"\d{3}[ .]?\d\d[ .]?\d{4}",
        _ssn,
        after=rf"{EDGE}(?i:ssn|social security)(?: [a-zA-Z]+){{0,3}}\W{{1,4}}",
    ),
    Detector("email", _EMAIL, _email),
    Detector("phone", "|".join(_LAYOUTS), _phone_by_layout, NUMBER_EDGE, short=True),
    Detector("phone", _ANY_NUMBER, _phone, after=_WORD_BEFORE),
    Detector("phone", _ANY_NUMBER + _WORD_AFTER, _phone_before_word),
    Detector("phone", r"1[3-9]\d{9}", _phone, after=_CHINESE),
)

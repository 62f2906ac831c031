"""Numbers with a checksum or a fixed layout: cards, IBANs and identity numbers."""

from __future__ import annotations

import re

from hookbus.masking.detector import EDGE, Detector, Span, before

SPACE = r"(?:[ .-]|\xc2\xa0|\xe2\x80[\x89\x91\x93\xaf])"  # with the spaces and dashes of word processors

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
    country.encode(): re.compile(rf"\w\w(?:{SPACE}?[A-Za-z0-9]){{{length - 2}}}(?![A-Za-z0-9])".encode())
    for length, countries in _IBAN_LENGTHS.items()
    for country in countries.split()
}

_GOES_ON_LEFT = re.compile(rb"(?:\d\.|[0-9a-fA-F]{4}-[0-9a-fA-F]{4}-)\Z")  # a fraction, or a UUID's tail
_GOES_ON_RIGHT = re.compile(rb"[A-Za-z0-9]|\.(?!0(?!\d))\d|-[0-9a-fA-F]{12}")


def stands_alone(text: bytes, start: int, end: int) -> bool:
    """Whether these digits are a number of their own, and not part of a hash, a UUID or a decimal."""
    return not (_GOES_ON_RIGHT.match(text, end) or _GOES_ON_LEFT.search(before(text, start, 10)))


def is_card(digits: bytes) -> bool:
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
        if is_card(digits) and stands_alone(text, start, group.end()):
            found = start, group.end()
            if len(digits) == 16:
                break
    return found


def _iban(text: bytes, start: int, end: int) -> Span | None:
    if not (match := _IBAN_OF[text[start : start + 2].upper()].match(text, start)):
        return None
    plain = re.sub(rb"\W", b"", match[0]).decode()
    number = "".join(str(int(character, 36)) for character in plain[4:] + plain[:4])
    return match.span() if int(number) % 97 == 1 else None


def _cn_id(text: bytes, start: int, end: int) -> Span | None:
    """ISO 7064's MOD 11-2, in which X is ten."""
    values = [int(digit, 11) for digit in text[start:end].decode().upper().replace("X", "A")]
    valid = sum(value << place for place, value in enumerate(reversed(values))) % 11 == 1
    return (start, end) if valid and stands_alone(text, start, end) else None


def _ssn(text: bytes, start: int, end: int) -> Span | None:
    in_longer_code = re.match(rb"-\d", text[end : end + 2]) or re.match(rb"\d-", before(text, start, 2))
    unissued = text.startswith(b"000", start) or text.endswith(b"0000", start, end)
    return (start, end) if stands_alone(text, start, end) and not (in_longer_code or unissued) else None


_CARD_START = r"(?:[2-6]\d{3}|8[12]\d\d|9792|1800|0604)"
_CARD_REST = rf"\d{{8,15}}|{SPACE}\d{{4,6}}{SPACE}\d{{4,6}}(?:{SPACE}\d{{1,7}}){{0,2}}"
_COUNTRY = "|".join(country.decode() for country in _IBAN_OF)

DETECTORS = (
    Detector("iban", rf"(?i:{_COUNTRY}){SPACE}?\d\d(?:{SPACE}?[A-Za-z0-9]{{4}}){{2}}", _iban, short=True),
    Detector("cn_id", r"[1-8]\d{5}(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d{4}[\dXx]", _cn_id, short=True),
    Detector("card", rf"{_CARD_START}(?:{_CARD_REST})", _card, short=True),
    Detector("ssn", r"\d{3}-\d\d-\d{4}", _ssn, short=True),
    Detector(
        "ssn",
        r"\d{3}[ .]?\d\d[ .]?\d{4}",
        _ssn,
        after=rf"{EDGE}(?i:ssn|social security)(?: [a-zA-Z]+){{0,3}}\W{{1,4}}",
    ),
)

# msgpack's integers and floats in the ranges of cards with 13 to 16 digits. Unix times in milliseconds and
# microseconds fall outside. Longer numbers are nearly always ids, so they count only under a telling name.
PACKED_CARD = r"[\xcf\xd3]\x00(?:\x00[\x03-\xff]|[\x01\x07-\x23])|\xcb(?:\x42[\x8d-\xff]|\x43[\x00-\x41])"


def is_card_number(number: float) -> bool:
    in_range = 4e12 <= number < 5e14 or 2e15 <= number < 1e16
    return in_range and number == int(number) and is_card(b"%d" % number)

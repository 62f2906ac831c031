"""Points in time as people and their tools write them."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from email.utils import parsedate_to_datetime

from hookbus.errors import ConfigError

_EXAMPLE = "Write it as 2026-01-05T09:30:00Z, or as seconds since 1970."
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_FILLERS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun", "of", "the")
_FIRST_SECOND = 100_000_000  # 1973. A smaller number is more likely a year, or a spreadsheet's day.
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)|/Date\((\d+)(?:[+-]\d{4})?\)/")  # the second is PowerShell's
_CLOCK = re.compile(
    r"(?:T|,? (?:at )?)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?P<fraction>[.,]\d+)?)?"
    r" ?(?P<half>[ap]\.?m\.?)? ?(?P<utc>Z|UTC|GMT)?(?P<offset>[+-]\d\d?(?::?\d\d)?)?(?: UTC)?$",
    re.IGNORECASE,
)


def parse_time(value: object, zone: tzinfo | None = UTC) -> datetime:
    """A time that names no zone is in `zone`; None means this machine's. What is ambiguous is refused."""
    text = " ".join(str(value).split())
    if isinstance(value, (str, int, float)) and len(text) < 100:
        for read in (_since_1970, _iso, _date_and_clock, _as_in_mail):
            try:
                moment = read(text)
                return moment if moment.tzinfo else moment.replace(tzinfo=zone).astimezone(zone)
            except ConfigError:
                raise
            except (ValueError, OverflowError, OSError):
                continue
    raise ConfigError(f"{text[:60]!r} is not a time. {_EXAMPLE}")


def _since_1970(text: str) -> datetime:
    """Seconds, or milli-, micro- or nanoseconds: the size tells which."""
    if not (found := _NUMBER.fullmatch(text)) or 0 < (number := float(found[1] or found[2])) < _FIRST_SECOND:
        raise ValueError(text)
    if found[1] and len(text) == 14:  # 20260105093000
        with suppress(ValueError):
            return datetime.strptime(text, "%Y%m%d%H%M%S")
    for _ in range(3):
        number /= 1000 if number >= _FIRST_SECOND * 1000 else 1
    return datetime.fromtimestamp(number, UTC)


def _iso(text: str) -> datetime:
    if re.search(r"[T ]\d\d(:\d\d)?[.,]\d", text.upper()):  # Python reads 09.30 as 0.3 s past nine
        raise ValueError(text)
    return datetime.fromisoformat(text.upper())


def _date_and_clock(text: str) -> datetime:
    clock = _CLOCK.search(text)
    year, month, day = _date(text[: clock.start()] if clock else text)
    return datetime.combine(datetime(year, month, day), _clock(clock) if clock else time())


def _date(text: str) -> tuple[int, int, int]:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text.lower()))
    named = [_MONTHS.index(word[:3]) + 1 for word in words if word[:3] in _MONTHS]
    numbers = re.findall(r"\d+", text)
    if any(word[:3] not in (*_MONTHS, *_FILLERS) for word in words):  # it may be a zone, or a time of day
        raise ValueError(text)
    if len(named) == 1:
        day, year = sorted(numbers, key=len)
        month = named[0]
    elif words:
        raise ValueError(text)
    elif numbers and len(numbers[0]) == 4:
        year, month_text, day = numbers
        month = int(month_text)
    else:
        day, month_text, year = numbers
        month = int(month_text)
        if "." not in text and month != int(day) and max(month, int(day)) <= 12:  # dots mean day first
            raise ConfigError(f"{text!r} could have its day or its month first. {_EXAMPLE}")
        if month > 12:
            month, day = int(day), month_text
    if len(year) != 4:
        raise ValueError(text)
    return int(year), month, int(day)


def _clock(found: re.Match[str]) -> time:
    hour, zone = int(found["hour"]), UTC if found["utc"] else None
    if half := found["half"]:
        hour = hour % 12 + (12 if half[0] in "pP" else 0)
    if offset := found["offset"]:
        digits = offset[1:].replace(":", "")
        hours, minutes = (digits, "0") if len(digits) <= 2 else (digits[:-2], digits[-2:])
        zone = timezone(timedelta(hours=int(offset[0] + hours), minutes=int(offset[0] + minutes)))
    microsecond = int((found["fraction"] or ".")[1:7].ljust(6, "0"))
    return time(hour, int(found["minute"]), int(found["second"] or 0), microsecond, zone)


def _as_in_mail(text: str) -> datetime:
    """For zones by name. One that is not known must not pass for none."""
    if not re.search(r"\d{4}", text) or (moment := parsedate_to_datetime(text)).tzinfo is None:
        raise ValueError(text)
    return moment

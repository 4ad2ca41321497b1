"""Dates and times in their usual spellings."""

import datetime
import re
from typing import NamedTuple

_MONTHS = ("january february march april may june july august september october november december").split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(_MONTHS, 1) for length in (3, 4, 9)}
_TIME = r"""(?:(?:T|,?\s+)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?
    \s*(?P<half>[AP]M)?\s*(?:Z|UTC|GMT|(?P<zone>[+-]\d\d):?(?P<zone_minutes>\d\d)?)?)?"""
_SPELLINGS = [
    re.compile(date + _TIME, re.VERBOSE | re.IGNORECASE | re.ASCII)
    for date in (
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?|[a-z]{3,9})(?P=mark)(?P<day>\d\d?)",
        r"(?P<day>\d\d?)(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<year>\d{4}|\d\d)",
        r"(?:[a-z]{3,9},\s+)?(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-/\s]*(?P<month>[a-z]{3,9})\.?,?[-/\s]*(?P<year>\d{4}|\d\d)",
        r"(?:[a-z]{3,9},\s+)?(?P<month>[a-z]{3,9})\.?[-\s]+(?P<day>\d\d?)(?:st|nd|rd|th)?,?[-\s]+(?P<year>\d{4})",
    )
]
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


class TypedDate(NamedTuple):
    """A cell's seconds since 1970 if the day comes first, and if the month does; None where that is impossible."""

    day_first: float | None
    month_first: float | None
    has_time: bool
    # Whether the year might be at either end, as in 24-01-15.
    year_first: bool = False


def typed_date(text: str, date_format: str | None) -> TypedDate | None:
    """What a cell could mean as a date, or None if it does not look like one."""
    if date_format is not None:
        try:
            moment = datetime.datetime.strptime(text, date_format)
        except (ValueError, re.error):
            pass
        else:
            seconds = (moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - _EPOCH).total_seconds()
            return TypedDate(seconds, seconds, bool(re.search("%[HIXc]", date_format)))
    for number, spelling in enumerate(_SPELLINGS):
        if match := spelling.fullmatch(text):
            month = int(match["month"]) if match["month"].isdigit() else _MONTH_NUMBERS.get(match["month"].lower())
            short_year = number == 1 and len(match["year"]) == 2
            # 1.2.10 is more likely a version than a date.
            if month is None or (short_year and match["mark"] == "." and len(match["day"] + match["month"]) < 4):
                return None
            day, year = int(match["day"]), int(match["year"])
            # Two-digit years follow POSIX: 69 is 1969 and 68 is 2068.
            year += 0 if len(match["year"]) == 4 else 1900 if year >= 69 else 2000
            as_written = _seconds(year, month, day, match)
            if (
                short_year
                and match["mark"] == "-"
                and date_format is None
                and _seconds(2000 + day, month, int(match["year"]), match)
            ):
                return TypedDate(None, None, bool(match["hour"]), year_first=True)
            # Dates with points are written day first wherever they are used.
            swaps = number == 1 and (match["mark"] != "." or as_written is None)
            return TypedDate(
                as_written, _seconds(year, day, month, match) if swaps else as_written, bool(match["hour"])
            )
    return None


def _seconds(year: int, month: int, day: int, match: re.Match[str]) -> float | None:
    hour, zone = int(match["hour"] or 0), match["zone"] or "+0"
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].upper() == "PM")
    try:
        moment = datetime.datetime(year, month, day, hour, int(match["minute"] or 0), tzinfo=datetime.UTC)
    except ValueError:
        return None
    ahead = int(zone) * 3600 + int(zone[0] + (match["zone_minutes"] or "0")) * 60
    return (moment - _EPOCH).total_seconds() - ahead + float((match["second"] or "0").replace(",", "."))

"""The dates and instants that a reader asks for."""

from __future__ import annotations

import datetime as dt
import re
import zoneinfo

from zipper_spark.errors import ConfigError
from zipper_spark.model.dates import DateLike, to_date

_INSTANT = re.compile(
    r"(?P<date>[0-9-]{8,10})[T ](?P<hour>\d{1,2}):(?P<minute>\d\d)(:(?P<second>\d\d)(\.(?P<fraction>\d{1,9}))?)?"
    r" ?(?P<offset>Z|UTC|[+-]\d\d(:?\d\d)?)?",
    re.IGNORECASE,
)


def read_instant(written: str) -> dt.datetime | None:
    """Reads an instant, or gives None if it has no time of day. Without an offset, it is naive."""
    found = _INSTANT.fullmatch(written.strip())
    if not found:
        return None
    microseconds = int((found["fraction"] or "").ljust(6, "0")[:6])
    try:
        time = dt.time(int(found["hour"]), int(found["minute"]), int(found["second"] or 0), microseconds)
        return dt.datetime.combine(
            to_date(found["date"]), time, _zone(found["offset"].upper()) if found["offset"] else None
        )
    except ValueError:
        raise ConfigError(f"{written!r} is not an instant. Write it as 2024-01-31 14:30:00.") from None


def date_or_instant(value: DateLike, zone: str) -> dt.date:
    """Reads a date, or a datetime in the table's zone, if it has one.

    A time without an offset is in that zone already.
    """
    instant = value if isinstance(value, dt.datetime) else read_instant(str(value))
    if instant is None:
        return to_date(value)
    if not zone:
        return instant
    try:
        return instant.astimezone(_zone(zone)) if instant.tzinfo else instant.replace(tzinfo=_zone(zone))
    except OverflowError:
        raise ConfigError(f"{value} lies outside the years 1 to 9999 in the zone {zone}.") from None


def run_or_instant(value: DateLike, zone: str) -> int | dt.datetime:
    """Reads a run's `seq`, or an instant with its offset. A date stands for its end.

    Without an offset, it is in the table's zone or, if that has none, in this machine's.
    """
    if not isinstance(value, dt.date) and re.fullmatch(r"-?[0-9]{1,7}", str(value).strip()):
        return int(value)
    when = date_or_instant(value, zone)
    if not isinstance(when, dt.datetime):
        when = dt.datetime.combine(when, dt.time.max, _zone(zone) if zone else None)
    try:
        return when if when.tzinfo else when.astimezone()
    except (OverflowError, ValueError):
        raise ConfigError(f"{value} lies outside the years that this machine's clock knows.") from None


def time_of_day(value: dt.time | str) -> str:
    """Reads a time on the clock, and spells it as 14:30:00."""
    found = re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?", str(value).strip())
    if not found:
        raise ConfigError(f"{str(value)!r} is not a time of day. Write it as 14:30 or 14:30:00, in `time_zone`.")
    return ":".join(f"{int(part or 0):02}" for part in found.groups())


def microseconds_at(day: dt.date, time: str, zone: str) -> int:
    """Counts from 1970 to a time of day. An empty one is midnight."""
    instant = dt.datetime.combine(day, dt.time.fromisoformat(time or "00:00"), _zone(zone))
    return (instant - dt.datetime.fromtimestamp(0, dt.timezone.utc)) // dt.timedelta(microseconds=1)


def today(zone: str) -> dt.date:
    """Gives today's date in the zone or, without one, by this machine's clock."""
    return dt.datetime.now(_zone(zone) if zone else None).date()


def is_utc(zone: str) -> bool:
    """Tells whether the zone is UTC, in winter and in summer."""
    return not any(_zone(zone).utcoffset(dt.datetime(2024, month, 1)) for month in (1, 7))


def _zone(name: str) -> dt.tzinfo:
    if name in ("Z", "UTC"):
        return dt.timezone.utc
    if name[0] in "+-":
        return dt.datetime.strptime(name.replace(":", "").ljust(5, "0"), "%z").tzinfo or dt.timezone.utc
    return zoneinfo.ZoneInfo(name)

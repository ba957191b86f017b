"""Business dates: reading them, writing them in a pattern, and listing them as ranges."""

from __future__ import annotations

import calendar
import datetime as dt
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Union

from zipper_spark.errors import ConfigError

DateLike = Union[dt.date, str, int]
ONE_DAY = dt.timedelta(days=1)
MAX_BACKFILL_DAYS = 100_000
_FIELD = re.compile("(yyyy|MM|dd)")


@dataclass(frozen=True)
class DatePattern:
    """yyyy, MM and dd among fixed characters. No time zone or locale takes part."""

    pattern: str

    def __post_init__(self) -> None:
        fields, fixed = _FIELD.findall(self.pattern), _FIELD.sub("", self.pattern)
        if sorted(fields) != ["MM", "dd", "yyyy"] or re.search(r"[A-Za-z'\"\\*]", fixed):
            raise ConfigError(
                f"{self.pattern!r} is not a date format. Use yyyy, MM and dd once each, in that letter case, "
                "as in yyyyMMdd or yyyy-MM-dd."
            )

    @property
    def parts(self) -> list[str]:
        return [part for part in _FIELD.split(self.pattern) if part]

    @property
    def sorts_by_date(self) -> bool:
        return _FIELD.findall(self.pattern) in (["yyyy", "MM", "dd"], ["yyyy", "MM"])

    @property
    def regex(self) -> str:
        return "".join(f"[0-9]{{{len(p)}}}" if _FIELD.fullmatch(p) else re.escape(p) for p in self.parts)

    def write(self, day: dt.date) -> str:
        fields = {"yyyy": f"{day.year:04}", "MM": f"{day.month:02}", "dd": f"{day.day:02}"}
        return "".join(fields.get(part, part) for part in self.parts)

    def read(self, written: str) -> dt.date | None:
        if not re.fullmatch(self.regex, written):
            return None
        year, month, day = (int(written[self.pattern.index(f) :][: len(f)]) for f in ("yyyy", "MM", "dd"))
        try:
            return dt.date(year, month, day)
        except ValueError:
            return None


class MonthPattern(DatePattern):
    """Without dd. A month reads as its last day."""

    def __post_init__(self) -> None:
        DatePattern(f"{self.pattern}dd")

    def read(self, written: str) -> dt.date | None:
        first = DatePattern(f"{self.pattern}dd").read(f"{written}01")
        return first and first.replace(day=calendar.monthrange(first.year, first.month)[1])


ISO = DatePattern("yyyy-MM-dd")
COMPACT = DatePattern("yyyyMMdd")


def to_date(value: DateLike) -> dt.date:
    if isinstance(value, dt.date):
        return dt.date(value.year, value.month, value.day)
    day = ISO.read(str(value).strip()) or COMPACT.read(str(value).strip())
    if day is None:
        raise ConfigError(f"{value!r} is not a date. Write it as 2024-01-31 or 20240131.")
    return day


def whole_date(value: DateLike) -> dt.date:
    """Reads a date that stands for a whole day, and so refuses a time of day."""
    if isinstance(value, dt.datetime) and value.time() != dt.time():
        raise ConfigError(
            f"{value} has a time of day, where a date is needed. Pass its `.date()`. To load a snapshot within the "
            "day, pass the time as `at`."
        )
    return to_date(value)


class DateRange(NamedTuple):
    """Both ends count. No `last` means every day from `first` on."""

    first: dt.date
    last: dt.date | None

    def __str__(self) -> str:
        if self.last is None:
            return f"{self.first} onwards"
        return str(self.first) if self.first == self.last else f"{self.first} to {self.last}"


def days_between(first: dt.date, last: dt.date) -> Iterator[dt.date]:
    return map(dt.date.fromordinal, range(first.toordinal(), last.toordinal() + 1))


def as_ranges(days: Iterable[dt.date]) -> list[DateRange]:
    ranges: list[DateRange] = []
    for day in sorted(set(days)):
        if ranges and ranges[-1].last == day - ONE_DAY:
            ranges[-1] = DateRange(ranges[-1].first, day)
        else:
            ranges.append(DateRange(day, day))
    return ranges


def describe(ranges: Iterable[DateRange]) -> str:
    return ", ".join(map(str, ranges))


def require_backfill_range(first: dt.date, last: dt.date) -> None:
    if last < first:
        raise ConfigError(f"The range ends on {last}, before it starts on {first}. Swap the two dates.")
    if (last - first).days >= MAX_BACKFILL_DAYS:
        raise ConfigError(f"{first} to {last} is over the limit of {MAX_BACKFILL_DAYS:,} days. Check the years.")

"""A validity column that holds times of day, and the SQL that reads and writes it.

The rest of the code sees a *moment*: text that sorts by time, and starts with its date in the table's zone. Midnight
is the bare date, as in a table of dates. Any other moment is `yyyy-MM-dd HH:mm:ss.SSSSSS`. The session's time zone
takes no part.
"""

from __future__ import annotations

import datetime as dt
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass

from zipper_spark.errors import ConfigError
from zipper_spark.model.managed_column import ManagedColumn
from zipper_spark.spark import sql
from zipper_spark.spark.dialects import TRINO, Dialect

TIME_TYPES = ["timestamp", "timestamp_ntz"]
_FULL, _ZEROS = "yyyy-MM-dd HH:mm:ss.SSSSSS", "0000-00-00 00:00:00.000000"
_FIELD = re.compile("(yyyy|MM|dd|HH|mm|ss|S{1,6})")
_SECOND, _MINUTE, _HOUR, _DAY = 10**6, 60 * 10**6, 3600 * 10**6, 86400 * 10**6  # in microseconds


@dataclass(frozen=True)
class TimeColumn(ManagedColumn, ABC):
    zone: str = "UTC"
    format: str = _FULL
    open_as: str = ""  # as in DateColumn

    @abstractmethod
    def moment(self) -> str:
        """Gives SQL for the column's moment, or NULL."""

    @abstractmethod
    def encode(self, moment: str) -> str:
        """Gives SQL for the stored value."""

    @abstractmethod
    def moment_of(self, instant: str) -> str:
        """Gives SQL for the moment that the column would hold for a timestamp."""

    @abstractmethod
    def instant_of(self, moment: str) -> str:
        """Reverses `moment_of`."""

    def write(self, day: dt.date) -> str:
        """Spells the day's midnight."""
        return f"{day} 00:00:00"

    def iso_date_sql(self, dialect: Dialect) -> str:
        """Gives SQL for the column's date as ISO text, for a view."""
        return f"substr({dialect.cast(dialect.name(self.name), 'string')}, 1, 10)"


class InstantColumn(TimeColumn):
    """Spark's timestamp. Its moment has the time that has passed since midnight, so a repeated hour keeps its order."""

    def write(self, day: dt.date) -> str:
        return f"{super().write(day)} {self.zone}"

    def moment(self) -> str:
        return self.moment_of(self.quoted)

    def moment_of(self, instant: str) -> str:
        days = f"floor({_wall_clock(instant, self.zone)} / {_DAY}BD)"
        day, passed = (
            f"CAST(date_from_unix_date(int({days})) AS string)",
            f"unix_micros({instant}) - {self._dawn(days)}",
        )
        return f"if({passed} = 0, {day}, concat({day}, ' ', {_clock(passed)}))"

    def encode(self, moment: str) -> str:
        days, full = f"unix_date(CAST(left({moment}, 10) AS date))", _padded(moment)
        fields = {"HH": _HOUR, "mm": _MINUTE, "ss": _SECOND, "SSSSSS": 1}
        passed = " + ".join(f"bigint({_cut(full, _FULL, field)}) * {unit}" for field, unit in fields.items())
        return f"timestamp_micros({self._dawn(days)} + {passed})"

    def instant_of(self, moment: str) -> str:
        return self.encode(moment)

    def iso_date_sql(self, dialect: Dialect) -> str:
        """Gives SQL for the date. Hive has no instants. It shows a timestamp in its server's zone."""
        if dialect is TRINO:
            instant = f"CAST({dialect.name(self.name)} AS timestamp(6) with time zone)"
            return f"CAST(date({instant} AT TIME ZONE {dialect.text(self.zone)}) AS varchar)"
        return f"left({self.moment()}, 10)" if dialect.engine == "spark" else super().iso_date_sql(dialect)

    def _dawn(self, days: str) -> str:
        """Gives the first instant of a day since 1970, in microseconds."""
        return f"unix_micros(to_utc_timestamp(timestamp_seconds(bigint({days}) * 86400), {sql.text(self.zone)}))"


class ClockColumn(TimeColumn):
    """timestamp_ntz: what the clocks in the table's zone showed."""

    def moment(self) -> str:
        return _shortened(_padded(f"CAST({self.quoted} AS string)"))

    def encode(self, moment: str) -> str:
        return f"CAST({moment} AS timestamp_ntz)"

    def moment_of(self, instant: str) -> str:
        """Gives SQL for the moment. All of an hour that the clocks show twice falls on the first one's last tick."""
        shown = _wall_clock(instant, self.zone)
        is_repeated = f"to_utc_timestamp(timestamp_micros({shown}), {sql.text(self.zone)}) != {instant}"
        micros = f"({shown} + if({is_repeated}, {_HOUR - 1} - pmod({shown}, {_HOUR}), 0))"
        day = f"CAST(date_from_unix_date(int(floor({micros} / {_DAY}BD))) AS string)"
        finest = _FIELD.findall(self.format)[-1]
        full = f"concat({day}, ' ', {_clock(f'pmod({micros}, {_DAY})')})"
        return _shortened(_padded(f"left({full}, {_FULL.index(finest) + len(finest)})"))

    def instant_of(self, moment: str) -> str:
        return f"CAST(concat({_padded(moment)}, {sql.text(' ' + self.zone)}) AS timestamp)"


class TextClockColumn(ClockColumn):
    """As a ClockColumn, in a string of some format."""

    def __post_init__(self) -> None:
        fields = "".join(_FIELD.findall(self.format))
        if not re.fullmatch("yyyyMMddHHmm(ssS{0,6})?", fields) or re.search(
            r"[A-SU-Za-z'\"]", _FIELD.sub("", self.format)
        ):
            raise ConfigError(
                f"{self.format!r} is not a format of times. Use yyyy, MM, dd, HH, mm and then perhaps ss and SSS, in "
                "that order and letter case, as in yyyy-MM-dd HH:mm:ss."
            )

    @property
    def regex(self) -> str:
        return "".join(f"[0-9]{{{len(p)}}}" if _FIELD.fullmatch(p) else re.escape(p) for p in _parts(self.format))

    def write(self, day: dt.date) -> str:
        midnight = f"{day}{_ZEROS[10:]}"
        return _FIELD.sub(lambda field: midnight[_FULL.index(field[0]) :][: len(field[0])], self.format)

    def moment(self) -> str:
        finest = _FIELD.findall(self.format)[-1]
        iso = _reformatted(self.quoted, self.format, _FULL[: _FULL.index(finest) + len(finest)])
        is_valid = (
            f"{self.quoted} RLIKE {sql.text('^' + self.regex + '$')} AND try_cast({iso} AS timestamp_ntz) IS NOT NULL"
        )
        return f"if({is_valid}, {_shortened(_padded(iso))}, NULL)"

    def encode(self, moment: str) -> str:
        return _reformatted(_padded(moment), _FULL, self.format)

    def iso_date_sql(self, dialect: Dialect) -> str:
        return _reformatted(dialect.name(self.name), self.format, _FULL[:10])


def time_column(name: str, type_: str, zone: str, format_: str) -> TimeColumn:
    if type_ == "string":
        return TextClockColumn(name, type_, zone, format_.replace("'T'", "T"))
    return (InstantColumn if type_ == "timestamp" else ClockColumn)(name, type_, zone)


def _wall_clock(instant: str, zone: str) -> str:
    return f"unix_micros(from_utc_timestamp({instant}, {sql.text(zone)}))"


def _clock(micros: str) -> str:
    fields = (
        f"({micros}) DIV {_HOUR}, ({micros}) DIV {_MINUTE} % 60, ({micros}) DIV {_SECOND} % 60, ({micros}) % {_SECOND}"
    )
    return f"format_string('%02d:%02d:%02d.%06d', {fields})"


def _padded(moment: str) -> str:
    return f"concat({moment}, substr('{_ZEROS}', length({moment}) + 1))"


def _shortened(full: str) -> str:
    return f"replace({full}, '{_ZEROS[10:]}', '')"


def _parts(format_: str) -> list[str]:
    return [part for part in _FIELD.split(format_) if part]


def _cut(text: str, format_: str, field: str) -> str:
    return f"substr({text}, {format_.index(field) + 1}, {len(field)})"


def _reformatted(text: str, old: str, new: str) -> str:
    parts = (_cut(text, old, part) if _FIELD.fullmatch(part) else sql.text(part) for part in _parts(new))
    return f"concat({', '.join(parts)})"

"""A JSON value as one of Spark's scalar types, exactly or not at all: history/strict.py's rules, in Python.

A reader raises ValueError if the value does not fit. It gives a Python value, or text that a cast reads exactly.
"""

from __future__ import annotations

import base64
import datetime as dt
import math
import re
import struct
import unicodedata
import zoneinfo
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from pyspark.sql import types as T

from zipper_spark.records.json_text import NeedsSpellingError, Number, compact

Read = Callable[[Any], Any]

EPOCH = dt.datetime(1970, 1, 1)
_BITS = {"byte": 8, "short": 16, "integer": 32, "long": 64}
_BOOLEANS = dict.fromkeys(["t", "true", "y", "yes", "1"], True) | dict.fromkeys(["f", "false", "n", "no", "0"], False)
_WHOLE = re.compile(r"([+-]?[0-9]+)(\.00?)?")  # 7.0 is how many tools write 7, but 7.000 may be thousands
_FLOAT_WORD = re.compile(r"nan|[+-]?inf(inity)?", re.IGNORECASE)
_DAY = r"\s*(?=\d{4}(?:-\d+-|/\d+/|\.\d+\.|年\d+月))(\d{4})\D(\d\d?)\D(\d\d?)日?"
_DATE = re.compile(_DAY + r"(?:[ T]00?:00(?::00(?:\.0*)?)?\s*(?:Z|UTC|[+-][\d:]+)?)?\s*", re.ASCII)
_CLOCK = r"(?:[ T](\d\d?)(?::(\d\d?)(?::(\d\d?)(?:\.(\d{0,6})0*)?\s*([A-Za-z+-][\w/:+-]*)?)?)?)?\s*"
_TIMESTAMP = re.compile(_DAY + _CLOCK, re.ASCII)
_OFFSET = re.compile(r"Z|UTC?|GMT|(UTC?|GMT)?[+-](0?\d|1[0-7])(:?[0-5]\d(:?[0-5]\d)?)?")


@dataclass(frozen=True)
class Rules:
    """How an input writes its values."""

    zone: str = "UTC"  # of timestamps without an offset; empty if it is in doubt, so that they are refused
    decimal_mark: str = "."
    has_locale: bool = False
    may_round_floats: bool = True
    float_words: Mapping[str, str] = field(default_factory=dict)  # the input's own, for NaN and the infinities
    keeps_spacing: bool = True  # of an object or an array in a string column
    left_to_spark: frozenset[str] = frozenset()  # the names of types whose text follows one of Java's patterns


def is_left_to_spark(data_type: T.DataType, rules: Rules) -> bool:
    """Tells whether a value of this scalar type stays unchecked text."""
    known = (T.StringType, T.NumericType, T.BooleanType, T.BinaryType, T.DateType, T.TimestampType, T.TimestampNTZType)
    return data_type.typeName() in rules.left_to_spark or not isinstance(data_type, known)


def carrier(data_type: T.DataType) -> T.DataType:
    """Gives the type in which a reader's result travels to Spark."""
    is_native = isinstance(data_type, (T.IntegralType, T.DoubleType, T.BooleanType, T.BinaryType))
    return data_type if is_native else T.StringType()


def reader(data_type: T.DataType, rules: Rules) -> Read:
    if data_type.typeName() == "variant":
        return compact
    if isinstance(data_type, T.IntegralType):
        return _integer(_BITS[data_type.typeName()], rules)
    if isinstance(data_type, T.DecimalType):
        return _decimal(data_type.precision, data_type.scale, rules)
    if isinstance(data_type, (T.FloatType, T.DoubleType)):
        return _float(isinstance(data_type, T.DoubleType), rules)
    if isinstance(data_type, T.TimestampType):
        return _timestamp(rules)
    if isinstance(data_type, T.StringType) or is_left_to_spark(data_type, rules):
        return as_text if rules.keeps_spacing else _scalar_text
    return {"boolean": _boolean, "binary": from_base64, "date": _date, "timestamp_ntz": _clock}[data_type.typeName()]


def as_text(value: Any) -> str:
    if type(value) is str:
        return value
    if not isinstance(value, (dict, list)):
        return compact(value)
    if written := getattr(value, "written", ""):
        return written
    raise NeedsSpellingError


def from_base64(value: Any) -> bytes:
    text = "".join(_scalar_text(value).split())
    return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)


def in_zone(clock: dt.datetime, zone: str) -> str:
    """Gives a timestamp's text.

    Spark applies the zone, so that one database of zones decides for every kind of input.
    """
    if not _OFFSET.fullmatch(zone):
        try:
            place = zoneinfo.ZoneInfo(zone)
        except (zoneinfo.ZoneInfoNotFoundError, OSError):
            raise ValueError from None
        before, after = place.utcoffset(clock), place.utcoffset(clock.replace(fold=1))
        if before is not None and after is not None and before < after:  # the clocks skipped this time
            raise ValueError
    return f"{clock} {zone}"


def _scalar_text(value: Any) -> str:
    return value if type(value) is str else compact(value)


def _plain_number(rules: Rules, may_group: bool = False) -> Callable[[Any], str]:
    """Gives the number with a decimal point and without grouping. A locale applies to strings only."""
    separators = "," if rules.decimal_mark == "." else "."
    separators += " \u00a0\u202f'\u2019\u066c" * rules.has_locale
    mark, group = re.escape(rules.decimal_mark), f"[{separators}]"
    in_threes, in_lakhs = rf"[1-9]\d?\d?({group}\d{{3}})+", rf"[1-9]\d?({group}\d\d)+{group}\d{{3}}"
    whole = rf"(\d+|{in_threes}|{in_lakhs})" if may_group or rules.has_locale else r"\d+"
    form = re.compile(rf"[+-]?({whole}({mark}\d*)?|{mark}\d+)([eE][+-]?\d{{1,3}})?", re.ASCII)
    to_plain = str.maketrans(rules.decimal_mark, ".", separators)

    def plain(value: Any) -> str:
        if type(value) is not str:
            if type(value) not in (int, Number) or not str(value)[-1].isdigit():
                raise ValueError
            return str(value)
        text = value.strip()
        if not text.isascii():
            text = "".join(str(unicodedata.decimal(sign, sign)) for sign in text.replace("\u2212", "-"))
        if not form.fullmatch(text):
            raise ValueError
        return text.translate(to_plain)

    return plain


def _integer(bits: int, rules: Rules) -> Read:
    limit, plain = 2 ** (bits - 1), _plain_number(rules)

    def read(value: Any) -> int:
        if type(value) is str and value.isascii() and value.isdigit():
            value = int(value)
        elif type(value) is not int:
            if not (whole := _WHOLE.fullmatch(plain(value))):
                raise ValueError
            value = int(whole[1])
        if -limit <= value < limit:
            return value  # type: ignore[no-any-return]
        raise ValueError

    return read


def _decimal(precision: int, scale: int, rules: Rules) -> Read:
    plain = _plain_number(rules, may_group=True)
    usual = re.compile(rf"-?(0|[0-9]{{0,{precision - scale}}})(?<=[0-9])(\.[0-9]{{0,{scale}}})?")

    def read(value: Any) -> str:
        if type(value) is Number and usual.fullmatch(value):
            return str(value)
        if usual.fullmatch(text := plain(value)):
            return text
        number = Decimal(text)
        if not number:
            return "0"
        places = len(_digits(text)) - number.adjusted() - 1
        if places > scale or number.adjusted() >= precision - scale:
            raise ValueError
        return f"{number:.{scale}f}"

    return read


def _float(is_double: bool, rules: Rules) -> Read:
    plain = _plain_number(rules)

    def read(value: Any) -> float | str:
        if is_double and rules.may_round_floats and type(value) is Number and 0 < abs(usual := float(value)) < math.inf:
            return usual
        word = rules.float_words.get(value, value.strip()) if isinstance(value, str) else ""
        if _FLOAT_WORD.fullmatch(word):
            return float(word) if is_double else word
        text = plain(value)
        number = float(text) if is_double else _nearest_float(float(text))
        digits = _digits(text)
        prints_alike = float(f"{number:.{max(0, len(digits) - 1)}e}") == float(text) and (
            digits == _digits(repr(number)) if is_double else len(digits) <= 7
        )
        is_changed_whole = text.lstrip("+-").isdigit() and abs(int(text)) < 2**63 and int(text) != number
        is_held = len(digits) <= 17 if is_double else number == float(text)  # 17 digits print any double
        is_rounded = is_changed_whole or not (rules.may_round_floats or is_held)
        if math.isinf(number) or (digits and not number) or (is_rounded and not prints_alike):
            raise ValueError
        return number if is_double else text

    return read


def _nearest_float(number: float) -> float:
    return float(struct.unpack("<f", struct.pack("<f", number))[0])


def _digits(number: str) -> str:
    """Gives the significant digits."""
    return re.sub(r"[eE].*|[^0-9]", "", number).strip("0")


def _boolean(value: Any) -> bool:
    found = value if type(value) is bool else _BOOLEANS.get(_scalar_text(value).strip().lower())
    if found is None:
        raise ValueError
    return found


def _date(value: Any) -> str:
    if not (found := _DATE.fullmatch(_scalar_text(value))):
        raise ValueError
    return str(dt.date(*map(int, found.groups())))


def clock_and_zone(value: Any) -> tuple[dt.datetime, str]:
    """Parses a timestamp. The zone is empty if the text names none."""
    if not (found := _TIMESTAMP.fullmatch(_scalar_text(value))):
        raise ValueError
    *numbers, fraction, zone = found.groups("")
    year, month, day, hour, minute, second = (int(number or 0) for number in numbers)
    return dt.datetime(year, month, day, hour, minute, second, int(fraction.ljust(6, "0"))), zone


def _clock(value: Any) -> str:
    clock, zone = clock_and_zone(value)
    if zone:
        raise ValueError
    return str(clock)


def _timestamp(rules: Rules) -> Read:
    if "timestamp" in rules.left_to_spark:
        return _scalar_text

    def read(value: Any) -> str:
        if type(value) is int:  # seconds since 1970
            return f"{EPOCH + dt.timedelta(seconds=value)}Z"
        clock, zone = clock_and_zone(value)
        if not (zone or rules.zone):
            raise ValueError
        return in_zone(clock, zone or rules.zone)

    return read

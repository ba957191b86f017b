"""Text as typed values, exactly or not at all. Spark's own casts round, cut off and fill in."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from pyspark.sql import types as T

from zipper_spark.spark import sql

_OTHER_DIGITS = "".join(chr(zero + digit) for zero in (0xFF10, 0x0660, 0x06F0) for digit in range(10))
_DAY = r"\d{4}-\d\d?-\d\d?"
_YEAR_FIRST = r"\A\s*(?=\d{4}(?:/\d+/|\.\d+\.|年\d+月))(\d{4})\D(\d\d?)\D(\d\d?)日?"
_ZONE = r"\s*([A-Za-z+-][\w/:+-]*)?"  # Spark checks that it is one
_DATE = _DAY + r"([ T]00?:00(:00(\.0*)?)?\s*(Z|UTC|[+-][\d:]+)?)?"
_TIMESTAMP = _DAY + rf"([ T]\d\d?(:\d\d?(:\d\d?(\.\d*)?{_ZONE})?)?)?"
_WITH_ZONE = r":\d\d?(\.\d*)?\s*[A-Za-z+-]"
_BELOW_MICROSECONDS = r":\d\d?[.,]\d{6}0*[1-9]"
_TIME_OPTIONS = ("dateformat", "timestampformat", "timestampntzformat", "timezone", "locale")
FLOAT_WORDS = {"nanvalue": "NaN", "positiveinf": "Infinity", "negativeinf": "-Infinity"}


@dataclass(frozen=True)
class Spelling:
    """How an input writes its values."""

    options: Mapping[str, str] = field(default_factory=dict)  # of Spark's readers, with names in lower case
    decimal_mark: str = "."
    binary: str = "hex"  # or base64, or text
    may_round_floats: bool = False  # whoever declares a float asks for the nearest one
    needs_offset: bool = False  # a timestamp without one could be in either of two zones

    def in_zone(self, zone: str) -> Spelling:
        """Sets the zone of timestamps without an offset. An empty zone is one in doubt, so they are refused."""
        return replace(self, options={**self.options, "timezone": zone or "UTC"}, needs_offset=not zone)


def from_text(text: str, data_type: T.DataType, spelling: Spelling) -> str:
    """Gives SQL for the value that `text` spells, or NULL if the type cannot hold just that.

    `text` is used many times.
    """
    if isinstance(data_type, T.StringType):
        return text
    if isinstance(data_type, T.IntegralType):
        return _integer(text, data_type, spelling)
    if isinstance(data_type, T.DecimalType):
        return _decimal(text, data_type, spelling)
    if isinstance(data_type, (T.FloatType, T.DoubleType)):
        return _float(text, data_type, spelling)
    if isinstance(data_type, T.DateType):
        return _date(text, spelling)
    if isinstance(data_type, (T.TimestampType, T.TimestampNTZType)):
        return _timestamp(text, data_type, spelling)
    if isinstance(data_type, T.BinaryType):
        return _binary(text, spelling)
    return _cast(text, data_type)


def matches(text: str, pattern: str) -> str:
    """Gives SQL that tests whether the whole text is of this form, padding aside."""
    return f"{text} RLIKE " + sql.text(rf"\A\s*(?:{pattern})\s*\z")


def let(name: str, value: str, body: str) -> str:
    """Gives SQL that works out `value` once, however often `body` names it."""
    return f"transform(array({value}), {name} -> {body})[0]"


def _cast(text: str, data_type: T.DataType) -> str:
    return f"try_cast({text} AS {sql.type_name(data_type)})"


def _plain_number(text: str, spelling: Spelling, may_group: bool = False) -> str:
    """Gives SQL for the number without grouping and with a decimal point, or NULL if this spelling has none."""
    separators = "," if spelling.decimal_mark == "." else "."
    if "locale" in spelling.options:
        separators, may_group = separators + " \u00a0\u202f'\u2019\u066c", True
    mark, group = re.escape(spelling.decimal_mark), f"[{separators}]"
    in_threes, in_lakhs = rf"[1-9]\d?\d?({group}\d{{3}})+", rf"[1-9]\d?({group}\d\d)+{group}\d{{3}}"
    whole = rf"(\d+|{in_threes}|{in_lakhs})" if may_group else r"\d+"
    form = rf"[+-]?({whole}({mark}\d*)?|{mark}\d+)([eE][+-]?\d{{1,3}})?"
    in_ascii = f"translate({text}, '\u2212{_OTHER_DIGITS}', '-{'0123456789' * 3}')"
    plain = f"translate(number, {sql.text(spelling.decimal_mark + separators)}, '.')"
    return let("number", in_ascii, f"if({matches('number', form)}, {plain}, NULL)")


def _digits(number: str) -> str:
    """Gives SQL for the significant digits. Rounding always changes them."""
    return f"btrim(regexp_replace(CAST({number} AS string), '[eE].*|[^0-9]', ''), '0')"


def _integer(text: str, data_type: T.DataType, spelling: Spelling) -> str:
    # 7.0 is how many tools write 7. But 7.000 may be thousands, and 1.2E+11 is what a spreadsheet left of an id.
    digits = "nullif(regexp_extract(plain, '^ *([+-]?[0-9]+)([.]00?)? *$', 1), '')"
    unusual = let("plain", _plain_number(text, spelling), _cast(digits, data_type))
    return f"if({matches(text, '[+-]?[0-9]+')}, {_cast(text, data_type)}, {unusual})"


def _decimal(text: str, data_type: T.DecimalType, spelling: Spelling) -> str:
    usual = rf"-?\d+(\.\d{{0,{data_type.scale}}})?" if spelling.decimal_mark == "." else r"-?\d+"
    value = _cast("plain", data_type)
    exact = f"if({_digits('plain')} = {_digits(value)}, {value}, NULL)"
    unusual = let("plain", _plain_number(text, spelling, may_group=True), exact)
    return f"if({matches(text, usual)}, {_cast(text, data_type)}, {unusual})"


def _float(text: str, data_type: T.DataType, spelling: Spelling) -> str:
    value, is_double = _cast("plain", data_type), isinstance(data_type, T.DoubleType)
    prints_alike = f"{_digits('plain')} = {_digits(value)}"
    as_whole = "try_cast(plain AS bigint)"
    tests = [
        f"abs({value}) < double('Infinity')",
        f"({value} != 0 OR {_digits('plain')} = '')",
        f"({as_whole} IS NULL OR {as_whole} = try_cast({value} AS bigint) OR {prints_alike})",
    ]
    if not spelling.may_round_floats:  # 17 digits are what it takes to print any double
        is_held = f"length({_digits('plain')}) <= 17" if is_double else f"{value} = try_cast(plain AS double)"
        tests.append(f"({is_held} OR {prints_alike})")
    plain = _plain_number(text, spelling)
    own_words = "".join(
        f"WHEN {text} = {sql.text(spelling.options[option])} THEN {_cast(sql.text(word), data_type)} "
        for option, word in FLOAT_WORDS.items()
        if option in spelling.options
    )
    short = r"-?\d{1,9}(\.\d{1,6})?" if is_double else r"-?\d{1,4}(\.\d\d?)?"
    usual = "(?i:nan|[+-]?inf(inity)?)" + (f"|{short}" if spelling.decimal_mark == "." else "")
    unusual = let("plain", plain, f"if({' AND '.join(tests)}, {value}, NULL)")
    return f"CASE {own_words}WHEN {matches(text, usual)} THEN {_cast(text, data_type)} ELSE {unusual} END"


def _date(text: str, spelling: Spelling) -> str:
    if "dateformat" in spelling.options:
        return _by_reader(text, "date", spelling.options)
    text = _with_dashes(text)
    return f"if({matches(text, _DATE)}, try_cast({text} AS date), NULL)"


def _with_dashes(text: str) -> str:
    """Respells 2024/1/5 and 2024年1月5日, as spreadsheets write them. With the year first, there is one reading."""
    return f"regexp_replace({text}, {sql.text(_YEAR_FIRST)}, '$1-$2-$3')"


def _timestamp(text: str, data_type: T.DataType, spelling: Spelling) -> str:
    has_zone = isinstance(data_type, T.TimestampType)
    has_pattern = ("timestampformat" if has_zone else "timestampntzformat") in spelling.options
    text = text if has_pattern else _with_dashes(text)
    read = _by_reader if has_pattern else _by_cast
    value = read(text, "timestamp_ltz" if has_zone else "timestamp_ntz", spelling.options)
    zone = spelling.options.get("timezone", "UTC")
    if has_zone and zone != "UTC":
        # Spark moves a time that the clocks skipped by an hour. A text with its own offset reads alike in each zone.
        in_utc = read(text, "timestamp_ltz", {**spelling.options, "timezone": "UTC"})
        exists = f"{in_utc} IN (instant, from_utc_timestamp(instant, {sql.text(zone)}))"
        value = let("instant", value, f"if({exists}, instant, NULL)")
    tests = [f"NOT {text} RLIKE {sql.text(_BELOW_MICROSECONDS)}"]
    if has_zone and spelling.needs_offset:
        elsewhere = read(text, "timestamp_ltz", {**spelling.options, "timezone": "+01:00"})
        tests.append(f"{value} = {elsewhere}")
    if not has_pattern:
        tests.append(matches(text, _TIMESTAMP))
    return f"if({' AND '.join(tests)}, {value}, NULL)"


def _by_cast(text: str, type_name: str, options: Mapping[str, str]) -> str:
    """Reads ISO text. Unlike Spark's readers, a cast does not depend on the session's timeParserPolicy."""
    has_zone, clock = f"{text} RLIKE {sql.text(_WITH_ZONE)}", f"try_cast({text} AS timestamp_ntz)"
    if type_name == "timestamp_ntz":
        return f"if({has_zone}, NULL, {clock})"
    zone = sql.text(f" {options.get('timezone', '')}")
    return f"try_cast(if({has_zone}, {text}, concat(string({clock}), {zone})) AS timestamp_ltz)"


def _by_reader(text: str, type_name: str, options: Mapping[str, str]) -> str:
    """Reads a time with Spark's CSV parser, which unlike a cast takes a zone, a pattern and a language."""
    given = {name: options[name] for name in _TIME_OPTIONS if name in options}
    settings = {**given, "sep": "\x1f", "quote": "", "enabledatetimeparsingfallback": "false"}
    listed = ", ".join(sql.text(part) for setting in settings.items() for part in setting)
    parsed = f"from_csv(trim({text}), 'value {type_name}', map({listed})).value"
    return f"if({text} RLIKE {sql.text('[' + chr(0x1F) + chr(10) + ']')}, NULL, {parsed})"


def _binary(text: str, spelling: Spelling) -> str:
    if spelling.binary == "text":
        return f"CAST({text} AS binary)"
    if spelling.binary == "base64":
        return f"try_to_binary({text}, 'base64')"
    return f"if(length({text}) % 2 = 0, unhex({text}), NULL)"

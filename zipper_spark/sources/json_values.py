"""SQL that takes JSON apart and types its values exactly.

Spark's parser cannot do this for us: it matches names by letter case, keeps the last of two equal names, and takes
a number through a double on its way to text. So it only checks the syntax, and a pattern cuts the text into values.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import types as T

from zipper_spark.core import strict
from zipper_spark.core.strict import let
from zipper_spark.sources.spelling import advice
from zipper_spark.spark import sql

MAX_DEPTH = 32
STRING = r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'"""
NOTHING = "CAST(array() AS array<string>)"
_SECONDS_OF_YEARS_1_TO_9999 = "BETWEEN -62135596800 AND 253402300799"


def _part_pattern() -> str:
    nested = "(?!)"
    for _ in range(MAX_DEPTH):
        nested = rf"""[\[{{](?:[^"'\[\]{{}}]++|{STRING}|{nested})*+[\]}}]"""
    # A bracket or quote without its partner is a part too, so that it is refused and not passed over.
    return rf"""{STRING}|[^\s,:"'\[\]{{}}\uFEFF]++|{nested}|[^\s,:\uFEFF]"""


_PART = sql.text(_part_pattern())
_LATER_PART = sql.text(rf"(?!\A)(?:{_part_pattern()})")
_MEMBER = sql.text(rf"(?:{STRING})\s*+:\s*+({_part_pattern()})")


def parts(text: str) -> str:
    """The values that stand side by side in `text`, each as it is written."""
    return f"regexp_extract_all({text}, {_PART}, 0)"


def inner_parts(raw: str) -> str:
    """An array's elements, or an object's names and values in turn."""
    return parts(f"substr({raw}, 2, length({raw}) - 2)")


def parts_after_the_first(raw: str) -> str:
    """As `inner_parts`, and then the closing bracket. It spares a copy of a long text."""
    return f"regexp_extract_all({raw}, {_LATER_PART}, 0)"


def member_values(raw: str) -> str:
    """An object's values, as they are written. Its syntax must be sound."""
    return f"regexp_extract_all({raw}, {_MEMBER}, 1)"


def names(members: str) -> str:
    """The names among an object's parts, in lower case."""
    return f"transform(filter({members}, (part, i) -> i % 2 = 0), part -> lower({unquoted('part')}))"


def member(members: str, lowered: str, name: str) -> str:
    """The value of a name as it is written. NULL if it is null or missing."""
    return f"nullif(get({members}, int(array_position({lowered}, {sql.text(name.lower())})) * 2 - 1), 'null')"


def repeated(members: str, lowered: str, wanted: Sequence[str] | None, prefix: str = "") -> str:
    """The end of a refusal if an object gives one of these names, or any, two values."""
    is_wanted = "true" if wanted is None else sql.one_of("name", (sql.text(name.lower()) for name in wanted))
    differs = f"{members}[i * 2 + 1] != {members}[int(array_position({lowered}, name)) * 2 - 1]"
    name = f"get(filter({lowered}, (name, i) -> {is_wanted} AND {differs}), 0)"
    before, after = sql.text(f" has a record with two values for '{prefix}"), sql.text("'. Remove one.")
    return f"if(size(array_distinct({lowered})) < size({lowered}), concat({before}, {name}, {after}), NULL)"


def unquoted(raw: str) -> str:
    decoded = f"from_json(concat('[', {raw}, ']'), 'array<string>', map({_LENIENT}))[0]"
    plain = f"substr({raw}, 2, length({raw}) - 2)"
    return f"CASE WHEN NOT {_is_quoted(raw)} THEN {raw} WHEN contains({raw}, chr(92)) THEN {decoded} ELSE {plain} END"


# The record's syntax has been checked under the user's options by then.
_LENIENT = "'allowBackslashEscapingAnyCharacter', 'true', 'allowUnquotedControlChars', 'true'"


def _is_quoted(raw: str) -> str:
    return f"ascii({raw}) IN (34, 39)"


def is_nested(data_type: T.DataType) -> bool:
    return isinstance(data_type, (T.StructType, T.ArrayType, T.MapType))


@dataclass(frozen=True)
class Values:
    spelling: strict.Spelling
    keeps_spacing: bool  # of an object or array in a string column

    def scalar(self, raw: str, text: str, data_type: T.DataType) -> str:
        """NULL if the value is not of this type. `text` is `raw` without its quotes."""
        if isinstance(data_type, T.StringType):
            compact = f"from_json(concat('[', {raw}, ']'), 'array<string>')[0]"
            return text if self.keeps_spacing else f"if(ascii({raw}) IN (91, 123), coalesce({compact}, {raw}), {text})"
        if data_type.typeName() == "variant":
            return f"try_parse_json({raw})"
        value = strict.from_text(text, data_type, self.spelling)
        if isinstance(data_type, T.TimestampType):  # a whole number is seconds since 1970
            seconds = f"try_cast({raw} AS bigint)"
            return f"if({seconds} {_SECONDS_OF_YEARS_1_TO_9999}, timestamp_seconds({seconds}), {value})"
        if isinstance(data_type, T.NumericType) and self.spelling.decimal_mark != ".":  # a locale is for strings
            number = strict.from_text(text, data_type, replace(self.spelling, options={}, decimal_mark="."))
            return f"if({_is_quoted(raw)}, {value}, {number})"
        return value

    def checked(self, raw: str, data_type: T.DataType, path: str) -> str:
        """A struct of the `value`, its first `fault`, and the `unlisted` fields in it."""
        if not is_nested(data_type):
            fault = strict.misfit("text", "typed", path, data_type, advice(data_type, self.spelling))
            typed = let("typed", self.scalar("written", "text", data_type), _result("typed", fault, NOTHING))
            return let("written", raw, let("text", unquoted("written"), typed))
        if isinstance(data_type, T.StructType):
            body = self._struct(data_type, path)
        elif isinstance(data_type, T.MapType):
            body = self._map(data_type, path)
        else:
            assert isinstance(data_type, T.ArrayType)
            item = self.checked("nullif(item, 'null')", data_type.elementType, f"{path}[]")
            body = let("items", f"transform(members, item -> {item})", _of_items("items.value", "NULL"))
        opening = "[" if isinstance(data_type, T.ArrayType) else "{"
        fault = strict.misfit("written", "NULL", path, data_type, advice(data_type, self.spelling))
        other = _result(f"CAST(NULL AS {sql.type_name(data_type)})", fault, NOTHING)
        return let(
            "written",
            raw,
            f"if(startswith(written, '{opening}'), {let('members', inner_parts('written'), body)}, {other})",
        )

    def _struct(self, struct: T.StructType, path: str) -> str:
        fields = [self.checked(member("members", "names", f.name), f.dataType, f"{path}.{f.name}") for f in struct]
        slots = [f"fields.col{position}" for position in range(1, len(fields) + 1)]
        value = ", ".join(f"{sql.text(name)}, {slot}.value" for name, slot in zip(struct.names, slots))
        faults = [repeated("members", "names", struct.names, f"{path}."), *(f"{slot}.fault" for slot in slots)]
        listed = ", ".join(sql.text(name.lower()) for name in struct.names)
        own = f"transform(array_except(names, array({listed})), name -> concat({sql.text(path + '.')}, name))"
        unlisted = f"concat({', '.join([own, *(f'{slot}.unlisted' for slot in slots)])})"
        result = _result(f"named_struct({value})", f"coalesce({', '.join(faults)})", unlisted)
        packed = ", ".join(f"'col{position}', {field}" for position, field in enumerate(fields, 1))
        return let("names", names("members"), let("fields", f"named_struct({packed})", result))

    def _map(self, map_type: T.MapType, path: str) -> str:
        keys = f"transform(filter(members, (part, i) -> i % 2 = 0), part -> {unquoted('part')})"
        raw = "nullif(members[int(array_position(keys, key)) * 2 - 1], 'null')"
        items = f"transform(array_distinct(keys), key -> {self.checked(raw, map_type.valueType, f'{path}[]')})"
        value = "map_from_arrays(array_distinct(keys), items.value)"
        return let("keys", keys, let("items", items, _of_items(value, repeated("members", "keys", None, f"{path}."))))


def _result(value: str, fault: str, unlisted: str) -> str:
    return f"named_struct('value', {value}, 'fault', {fault}, 'unlisted', {unlisted})"


def _of_items(value: str, own_fault: str) -> str:
    return _result(value, f"coalesce({own_fault}, array_min(items.fault))", "array_distinct(flatten(items.unlisted))")

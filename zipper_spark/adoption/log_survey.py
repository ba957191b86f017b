"""Finding out from sample records which tool wrote a change log, and what its rows hold."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from zipper_spark.errors import ConfigError
from zipper_spark.model.names import suggestion
from zipper_spark.model.table_config import FILE_POSITION
from zipper_spark.sources.changes import tools
from zipper_spark.sources.changes.tool import Sample
from zipper_spark.spark import sql

_SAMPLE_ROWS = 1_000
_LONGEST_RECORD = 100_000
_PLAIN = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_LIKELY_KEY = re.compile(r"(^|_)(id|key|no|code)$", re.IGNORECASE)


@dataclass
class LogSurvey:
    tool: str
    record_column: str
    table: str
    columns: str = ""  # DDL
    keys: Sequence[str] = ()
    order_by: Sequence[str] = ()
    doubts: list[str] = field(default_factory=list)


def survey_log(rows: DataFrame, keys: Sequence[str], is_file: bool) -> LogSurvey | None:
    """None unless a column has a capture tool's records."""
    names = [column.name for column in rows.schema if isinstance(column.dataType, (T.StringType, T.BinaryType))]
    texts = (f"string({sql.name(name)})" for name in names)
    objects = (f"if(startswith(ltrim({text}), '{{'), left({text}, {_LONGEST_RECORD}), NULL)" for text in texts)
    sample = rows.selectExpr(*objects).take(_SAMPLE_ROWS) if names else []
    for position, name in enumerate(names):
        records = list(_objects(row[position] for row in sample))
        for tool in tools.BY_NAME.values():
            if samples := list(filter(None, map(tool.sample, records))):
                tables = Counter(each.table for each in samples)
                found = LogSurvey(tool.name, name, tables.most_common(1)[0][0])
                if len(tables) > 1:
                    found.doubts.append(f"changes.table is the most frequent of {sorted(tables)[:20]}.")
                own = [each for each in samples if each.table == found.table]
                _find_columns(found, own, keys)
                _find_order(found, own, [FILE_POSITION] if is_file else rows.columns)
                return found
    return None


def _objects(texts: Iterable[str | None]) -> Iterable[dict[str, Any]]:
    for text in filter(None, texts):
        try:
            yield json.loads(text, parse_float=Decimal)
        except ValueError:  # a load refuses it, and shows it
            continue


def _find_columns(found: LogSurvey, samples: Sequence[Sample], keys: Sequence[str]) -> None:
    declared = {name: type_ for each in samples for name, type_ in each.types.items()}
    names = list(dict.fromkeys(name for each in samples for name in each.row))
    types = {name: declared.get(name) or _guess([each.row.get(name) for each in samples]) for name in names}
    found.columns = ", ".join(f"{name if _PLAIN.fullmatch(name) else sql.name(name)} {types[name]}" for name in names)
    if guessed := [name for name in names if name not in declared]:
        found.doubts.append(
            f"The records do not declare the types of {guessed}, so these come from their values. Compare "
            "changes.columns with the database: a decimal, a date or a time may look like text or a whole number."
        )
    for key in keys:
        if key.lower() not in map(str.lower, names):
            raise ConfigError(f"The records of {found.table} have no column {key!r}. {suggestion(key, names)}")
    found.keys = list(keys or next((each.keys for each in samples if each.keys), ()))
    if not found.keys:
        found.keys = sorted(filter(_LIKELY_KEY.search, names), key=lambda name: name.lower() != "id")[:1]
        found.doubts.append("`keys` must be the database's primary key, which the records do not name.")


def _guess(values: Sequence[Any]) -> str:
    given = [value for value in values if value is not None]
    kinds = set(map(type, given))
    if kinds == {bool}:
        return "boolean"
    if kinds == {int}:
        return "bigint" if max(map(abs, given)) < 2**63 else "decimal(38,0)"
    if kinds and kinds <= {int, Decimal}:
        scale = max(-int(Decimal(value).as_tuple().exponent) for value in given)
        return f"decimal(38,{scale})" if 0 <= scale <= 6 else "double"
    return "string"


def _find_order(found: LogSurvey, samples: Sequence[Sample], columns: Sequence[str]) -> None:
    if all(each.has_position for each in samples):
        return
    found.order_by = [name for name in columns if name == FILE_POSITION or name.lower().endswith("offset")][:1]
    need = "The records do not say in which order the events of one second came."
    if found.order_by:
        found.doubts.append(f"{need} changes.order_by assumes that {found.order_by[0]} does, for each key.")
    else:
        found.doubts.append(f"{need} Land Kafka's offset with each record, and name it in changes.order_by.")

"""A query for a table's loaded dates, in each engine's SQL.

A date is loaded if a run has loaded it, no later run has dropped it, and it has not expired. The query reads `loaded`,
`dropped_from` and `expired_before` as `codec` stores them, and stays right as runs are added.
"""

from __future__ import annotations

from zipper_spark.spark.dialects import HIVE, SPARK, TRINO, Dialect

# For each engine: the dates that each run loaded, as `loaded_on`, with what later runs have dropped and expired.
_LOADS = {
    SPARK: """
    SELECT dropped, expired, date_add(date(span[0]), n) AS loaded_on FROM (
      SELECT dropped, expired,
        explode(flatten(from_json(entry, 'loaded array<struct<dates:array<array<string>>>>').loaded.dates)) AS span
      {runs})
    LATERAL VIEW explode(sequence(0, datediff(date(span[1]), date(span[0])))) AS n""",
    # Hive cannot parse JSON into arrays. Each range becomes its 20 characters, as in 2024-01-012024-01-31.
    HIVE: """
    SELECT dropped, expired, date_add(substr(span, 1, 10), n) AS loaded_on FROM (
      SELECT dropped, expired, regexp_replace(piece, '[^0-9-]', '') AS span
      FROM (SELECT dropped, expired, get_json_object(entry, '$.loaded[*].dates') AS spans {runs}) listed
      LATERAL VIEW explode(split(spans, ']')) pieces AS piece) ranges
    LATERAL VIEW posexplode(split(space(datediff(substr(span, 11), substr(span, 1, 10))), ' ')) offsets AS n, blank
    WHERE span != ''""",
    # Trino's sequences end at 10,000 entries, which an adopted table may exceed.
    TRINO: """
    SELECT dropped, expired, date_add('day', thousands + n, date(span[1])) AS loaded_on {runs}
    CROSS JOIN UNNEST(CAST(json_extract(entry, '$.loaded') AS array(json))) AS alike(days)
    CROSS JOIN UNNEST(CAST(json_extract(days, '$.dates') AS array(array(varchar)))) AS ranges(span)
    CROSS JOIN UNNEST(sequence(0, date_diff('day', date(span[1]), date(span[2])), 1000)) AS blocks(thousands)
    CROSS JOIN UNNEST(sequence(0, least(999, date_diff('day', date(span[1]), date(span[2])) - thousands)))
    AS offsets(n)""",
}
# Every date from `first_on` to `last_on`.
_BETWEEN = {
    SPARK: "SELECT date_add(first_on, n) AS loaded_on FROM ({ends}) LATERAL VIEW explode(sequence(0, datediff(last_on, "
    "first_on))) AS n",
    HIVE: """SELECT date_add(first_on, n) AS loaded_on FROM ({ends}) ends
    LATERAL VIEW posexplode(split(space(datediff(last_on, first_on)), ' ')) offsets AS n, blank""",
    TRINO: """SELECT date_add('day', thousands + n, first_on) AS loaded_on FROM ({ends}) ends
    CROSS JOIN UNNEST(sequence(0, date_diff('day', first_on, last_on), 1000)) AS blocks(thousands)
    CROSS JOIN UNNEST(sequence(0, least(999, date_diff('day', first_on, last_on) - thousands))) AS offsets(n)""",
}
_JSON_FIELD = {SPARK: "get_json_object", HIVE: "get_json_object", TRINO: "json_extract_scalar"}


def loaded_dates_sql(ledger: str, column: str, dialect: Dialect, every_day: bool = False) -> str:
    """Gives a query whose `column` has the loaded dates, as ISO text. `every_day` adds the dates between them."""
    as_text, loaded = f"{dialect.cast('loaded_on', 'string')} AS {column}", _loaded(ledger, dialect)
    if not every_day:
        return f"\n  SELECT DISTINCT {as_text} {loaded}"
    ends = f"\n  SELECT min(loaded_on) AS first_on, max(loaded_on) AS last_on {loaded}"
    return f"SELECT {as_text} FROM ({_BETWEEN[dialect].format(ends=ends)}) days"


def _loaded(ledger: str, dialect: Dialect) -> str:
    """Gives the clauses from FROM on. With a join in them, Spark may give up pruning the table's partitions."""

    def date(field: str) -> str:
        return f"CAST({_JSON_FIELD[dialect]}(entry, '$.{field}') AS date)"

    from_the_last = "PARTITION BY phase ORDER BY seq DESC ROWS BETWEEN UNBOUNDED PRECEDING AND"
    runs = f"""FROM (
        SELECT entry, min({date("dropped_from")}) OVER ({from_the_last} 1 PRECEDING) AS dropped,
          max({date("expired_before")}) OVER ({from_the_last} CURRENT ROW) AS expired
        FROM {dialect.table_name(ledger)} WHERE phase = 'commit') runs"""
    return f"""FROM ({_LOADS[dialect].format(runs=runs)}
  ) loads WHERE (dropped IS NULL OR loaded_on < dropped) AND (expired IS NULL OR loaded_on >= expired)
"""

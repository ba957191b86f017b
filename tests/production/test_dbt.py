"""Taking over from the real dbt, with its timestamp strategy."""

import datetime as dt
import random
import re

import pytest

from tests.support.drops import put
from tests.support.frames import assert_same
from tests.support.processes import cached_environment, call

pytestmark = pytest.mark.slow
DAYS = [dt.date(2024, 3, day) for day in range(1, 15)]
PROJECT = {
    "dbt_project.yml": """
name: shop
profile: shop
flags: {send_anonymous_usage_stats: false}
on-run-end: ["COPY customer_snapshot TO 'after_{{ var('day') }}.parquet'"]
""",
    "profiles.yml": "shop: {target: local, outputs: {local: {type: duckdb, path: shop.duckdb}}}",
    # dbt stamps a delete with the time of its run.
    "macros/clock.sql": """
{% macro duckdb__snapshot_get_time() %} timestamp '{{ var("day") }} 23:59:59' {% endmacro %}
""",
    "snapshots/customer_snapshot.sql": """
{% snapshot customer_snapshot %}
{{ config(unique_key='id', strategy='timestamp', updated_at='updated_at', hard_deletes='invalidate') }}
SELECT id::int AS id, tier, updated_at::timestamp AS updated_at FROM read_csv('drops/{{ var("day") }}.csv')
{% endsnapshot %}
""",
}
SOURCE = """
source: {path: "drops/{date}.csv", date_format: yyyy-MM-dd, schema: "id int, tier string, updated_at timestamp_ntz"}
"""


def snapshots(draw):
    """Rows come, change, are only touched, go, and come back."""
    rows = {key: ("basic", dt.datetime(2023, 1, 1) + dt.timedelta(hours=draw.randrange(9_000))) for key in range(40)}
    for day in DAYS:
        for key in draw.sample(range(60), 15):
            time = dt.datetime.combine(day, dt.time()) + dt.timedelta(seconds=draw.randrange(86_399))
            rows[key] = (draw.choice(["basic", "silver", "gold"]), time)
        for key in draw.sample(sorted(rows), 3):
            del rows[key]
        yield day, "id,tier,updated_at\n" + "".join(f"{key},{tier},{time}\n" for key, (tier, time) in rows.items())


def test_adopted_snapshot_goes_on_as_dbt_would_have(spark, zipper, tmp_path):
    dbt = cached_environment("dbt", "dbt-core==1.10.15", "dbt-duckdb==1.10.0") / "dbt"
    put(tmp_path, {**PROJECT, **{f"drops/{day}.csv": text for day, text in snapshots(random.Random(1))}})
    for day in DAYS:
        call(dbt, "snapshot", "--vars", f"day: '{day}'", cwd=tmp_path, DO_NOT_TRACK="1")
    first_week, both_weeks = (spark.read.parquet(f"{tmp_path}/after_{DAYS[n]}.parquet") for n in (6, 13))
    first_week.write.format("delta").saveAsTable("customer_snapshot")

    printed = zipper("init customer_snapshot --out t.yaml").out
    put(tmp_path, {"t.yaml": (tmp_path / "t.yaml").read_text() + SOURCE})
    zipper(re.search(f"`zipper-spark (adopt t.yaml --last-date {DAYS[6]})`", printed)[1])
    for day in (*DAYS[7:9], DAYS[11], DAYS[10], DAYS[9]):
        zipper(f"run t.yaml --date {day}")
    zipper(f"backfill t.yaml --from {DAYS[12]} --to {DAYS[13]}")

    ours, columns = spark.table("customer_snapshot"), ["id", "tier", "updated_at", "dbt_updated_at", "dbt_valid_from"]
    is_later_delete = f"string(dbt_valid_to) LIKE '% 23:59:59' AND date(dbt_valid_to) > '{DAYS[6]}'"
    end = f"if({is_later_delete}, CAST(date(dbt_valid_to) AS timestamp_ntz), dbt_valid_to) AS dbt_valid_to"
    assert_same(ours.select(*columns, "dbt_valid_to"), both_weeks.selectExpr(*columns, end))
    assert first_week.join(ours, "dbt_scd_id", "left_anti").isEmpty()
    zipper("verify t.yaml")

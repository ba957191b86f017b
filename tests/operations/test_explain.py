"""What a night says about itself: `explain`, the guards' columns, and the ledger's account."""

from functools import reduce

import pytest
from pyspark.sql import DataFrame

from tests.support.drops import put
from tests.support.frames import assert_rows
from zipper_spark import GuardError

EXPLAINED = "column string, changed bigint, became_null bigint, example string"


def snapshot(spark, price="1", note="'x'", key="id"):
    return spark.range(300).selectExpr(f"{key} AS id", f"{price} AS price", f"{note} AS note")


def test_refusal_and_explain_name_the_columns(new_hive_table, spark):
    table, broken = new_hive_table(max_updated=0.5), snapshot(spark, "if(id < 243, 100, 1)", "if(id = 7, NULL, 'x')")
    table.load(snapshot(spark), "2024-01-01")
    with pytest.raises(GuardError, match=r"updates 243 of 300.*'price' for 243 key\(s\), 'note' for 1 key"):
        table.load(broken, "2024-01-02")
    with pytest.raises(GuardError, match=r"deletes 300 of 300.*by 'id', in which 300 key\(s\) are new"):
        table.load(snapshot(spark, key="id + 1000"), "2024-01-02")

    expected = [["price", 243, 0, "id=0: 1 -> 100"], ["note", 1, 1, "id=7: x -> NULL"]]
    assert_rows(table.explain("2024-01-02", broken), expected, EXPLAINED)
    table.load(broken, "2024-01-02", force=True)
    assert_rows(table.explain("2024-01-02", broken), expected, EXPLAINED)

    last = table.runs().collect()[-1]
    assert (last.seq, last.source, last.plan, last.held) == (2, "DataFrame", "append", 0)
    assert last.seconds > 0
    assert [(str(span.first), span.last) for span in last.changed_dates] == [("2024-01-02", None)]


@pytest.mark.ci
def test_backfill_names_the_columns_of_the_day_at_fault(new_hive_table, spark):
    days = [snapshot(spark), snapshot(spark, note="if(id = 0, 'y', 'x')"), snapshot(spark, "2", "if(id = 0, 'y', 'x')")]
    rows = reduce(DataFrame.union, (rows.selectExpr("*", f"'2024010{n}' AS dt") for n, rows in enumerate(days, 1)))
    with pytest.raises(GuardError, match=r"2024-01-03 updates 300 of 300.*It changes 'price' for 300 key\(s\)\. "):
        new_hive_table(max_updated=0.5).backfill(rows)


@pytest.mark.ci
@pytest.mark.parametrize("changes", [{"order_by": "at"}, {"time_column": "at"}], ids=["untimed", "timed"])
def test_refusal_and_explain_of_a_batch(changes, new_hive_table, tmp_path):
    for n, op in enumerate("IU", 1):
        events = (f"{key},p{n},x,{op},2024-01-0{n} 01:00:00" for key in range(300 // n - 1))
        put(tmp_path, {f"2024010{n}.csv": "\n".join(["id,price,note,op,at", *events])})
    source = {"path": f"{tmp_path}/{{date}}.csv"}
    table = new_hive_table(source=source, changes=changes, time_zone="UTC", max_updated=0.4)
    table.run("2024-01-01")

    with pytest.raises(GuardError, match=r"It changes 'price' for 149 key\(s\)\. "):
        table.run("2024-01-02")

    assert_rows(table.explain("2024-01-02"), [["price", 149, 0, "id=0: p1 -> p2"]], EXPLAINED)

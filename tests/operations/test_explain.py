"""What a night says about itself: `explain`, the guards' columns, and the ledger's account."""

import pytest

from tests.support.frames import assert_rows
from zipper_spark import GuardError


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
    columns = "column string, changed bigint, became_null bigint, example string"
    assert_rows(table.explain("2024-01-02", broken), expected, columns)
    table.load(broken, "2024-01-02", force=True)
    assert_rows(table.explain("2024-01-02", broken), expected, columns)

    last = table.runs().collect()[-1]
    assert (last.seq, last.source, last.plan, last.held) == (2, "DataFrame", "append", 0)
    assert last.seconds > 0
    assert [(str(span.first), span.last) for span in last.changed_dates] == [("2024-01-02", None)]

"""`ledger: delta`, and a catalog that has no partitions and allows no paths."""

from dataclasses import replace

import pytest

from tests.support.catalogs import needs_lakehouse
from tests.support.frames import assert_rows, frame
from tests.support.storage import live_files, stored_table
from zipper_spark import ConfigError, TableStateError, ZipperTable
from zipper_spark.spark import catalog
from zipper_spark.storage.delta import features

HOLDING = {"rules": {"known": {"check": "status != 'z'", "else": "hold"}}}


@pytest.mark.ci
def test_ledger_keeps_its_kind_and_gives_a_run_number_once(new_hive_table, spark):
    table = new_hive_table(format="delta", ledger="delta")
    table.load(frame(spark, [[1, "a"]]), "2024-01-01")
    config, ledger = table.config, stored_table(table).ledger

    assert catalog.describe(spark, config.ledger).provider == "delta"
    assert not ledger.append(replace(ledger.entry(1), run_id="a rival's"), "")
    assert ZipperTable(spark, replace(config, format_options={})).runs().count() == 1
    with pytest.raises(ConfigError, match="has `ledger: delta`"):
        ZipperTable(spark, replace(config, format_options={"ledger": "hive"})).status()


@pytest.mark.slow
def test_lost_side_rows_refuse_the_run_and_a_new_ledger_still_erases(new_hive_table, spark):
    table, rows = (
        new_hive_table(format="delta", ledger="delta", **HOLDING),
        frame(spark, [[1, "a"], [2, "z"], [3, "a"]]),
    )
    config = table.config
    table.load(rows, "2024-01-01")
    table.forget([{"id": 3}])
    spark.sql(f"DELETE FROM {config.side_table} WHERE name LIKE 'erased%'")
    with pytest.raises(TableStateError, match="has lost the rows erased"):
        table.load(rows, "2024-01-02")

    spark.sql(f"DROP TABLE {config.ledger}")
    without_rules = ZipperTable(spark, replace(config, rules=()))
    without_rules.adopt("2024-01-01")
    notes = " ".join(without_rules.forget([{"id": 2}]).notes)

    assert spark.table(config.rejects_table).isEmpty()
    assert spark.table(config.side_table).where("name LIKE 'side/%'").isEmpty()
    assert f"VACUUM {config.side_table}" in notes


@pytest.mark.slow
def test_forget_where_the_catalog_refuses_reorg(new_hive_table, spark, monkeypatch):
    table, others = new_hive_table(format="delta", deletion_vectors=True), [[key, "a"] for key in range(2, 9)]
    table.load(frame(spark, [[1, "a"], *others]), "2024-01-01")
    table.load(frame(spark, others), "2024-01-02")
    monkeypatch.setattr(features, "is_catalog_managed", lambda table: True)

    table.forget([{"id": 1}])

    in_files = spark.read.parquet(*map(str, live_files(table.history())))
    assert_rows(in_files.select("id", "status"), others, "id int, status string")
    assert spark.sql(f"DESCRIBE HISTORY {table.config.table}").first().operation == "WRITE"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["spark_catalog.three.hive_parts", "spark_catalog.three.delta_parts"])
def test_name_of_three_parts_in_the_sessions_catalog(name, spark):
    config = {"table": name, "keys": ["id"], "format": name.split(".")[2].partition("_")[0], **HOLDING}
    table = ZipperTable.from_config(spark, config)
    table.load(frame(spark, [[1, "a"], [2, "a"]]), "2024-01-01")
    table.load(frame(spark, [[1, "b"], [2, "z"]]), "2024-01-02")
    table.forget([{"id": 2}])
    table.views()

    assert spark.table(f"{name}_daily").count() == 2
    assert "spark_catalog" not in str(table.views(dialect="trino").values())
    assert table.verify() == []


@pytest.mark.slow
@needs_lakehouse
def test_every_write_in_a_catalog_without_partitions_and_paths(new_hive_table, spark):
    flag = {"derived": {"current": {"column": "is_current", "type": "boolean"}}, "partition_by": ["is_current"]}
    table, wider = new_hive_table(format="delta", **flag, **HOLDING), "id int, status string, `seen at` timestamp_ntz"
    config = table.config
    table.load(frame(spark, [[1, "a"], [2, "a"], [3, "a"]]), "2024-01-01")
    with pytest.raises(Exception, match="No access by path"):
        spark.read.format("delta").load(catalog.describe(spark, config.table).location).collect()
    with pytest.raises(Exception, match=r"(?i)partition"):
        spark.sql(f"ALTER TABLE {config.table} ADD PARTITION (is_current = false)")

    table.load(frame(spark, [[1, "b", "2024-01-02 03:04:05"], [2, "z", None], [3, "a", None]], wider), "2024-01-02")
    wrong = table.load(frame(spark, [[1, "wrong"], [2, "wrong"]]), "2024-01-01")
    table.undo(wrong.seq)
    table.alter({"id": "bigint"})
    table.forget([{"id": 3}])
    table.expire("2024-01-02")
    with pytest.raises(ConfigError, match="names in spark_catalog"):
        table.views()
    table.views(current="spark_catalog.dw.lake_current", daily="spark_catalog.dw.lake_daily")

    assert_rows(spark.table("dw.lake_daily").select("id", "status"), [[1, "b"], [2, "a"]], "id bigint, status string")
    assert_rows(spark.table(config.rejects_table).select("id"), [[2]], "id bigint")
    assert (table.verify(), table.status().recent_runs[-1]["seq"]) == ([], 7)

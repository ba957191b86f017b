import datetime as dt
import shutil
from decimal import Decimal

import pytest

from tests.support.chaos import Chaos, Killed, stop
from tests.support.frames import assert_rows, frame
from tests.support.storage import data_files, live_files, root_of
from zipper_spark import SchemaError, TableStateError, ZipperTable
from zipper_spark.spark.settings import temporarily
from zipper_spark.storage.ledger.parquet import ParquetLedger


@pytest.mark.parametrize("stored_as", [pytest.param("parquet", marks=pytest.mark.ci), "orc"])
def test_hives_own_serde_reads_the_files(new_hive_table, spark, stored_as):
    table, schema = new_hive_table(stored_as=stored_as), "id int, price decimal(9,2), born date"
    born = dt.date(1990, 5, 6)
    table.load(frame(spark, [[1, Decimal("1.25"), born]], schema), "2024-01-01")
    table.load(frame(spark, [[1, Decimal("2.50"), born, "x"]], f"{schema}, note string"), "2024-01-02")

    with temporarily(spark, {f"spark.sql.hive.convertMetastore{name}": "false" for name in ("Parquet", "Orc")}):
        assert "Scan hive" in table.history()._jdf.queryExecution().toString()
        expected = [
            [1, Decimal("1.25"), born, None, "20240101", "20240101"],
            [1, Decimal("2.50"), born, "x", "20240102", "99991231"],
        ]
        assert_rows(table.history(), expected, f"{schema}, note string, sdate string, edate string")
    assert {path.suffix for path in data_files(table)} == {f".{stored_as}"}


@pytest.mark.ci
def test_stale_row_statistics_are_cleared(new_hive_table, spark):
    table = new_hive_table()
    table.load(frame(spark, [[1, "a"]]), "2024-01-01")
    spark.sql(f"ANALYZE TABLE {table.config.table} PARTITION (edate) COMPUTE STATISTICS")
    spark.sql(f"ANALYZE TABLE {table.config.table} COMPUTE STATISTICS")
    metastore, utils = spark._jsparkSession.sharedState().externalCatalog(), spark._jvm.PythonUtils
    name, spec = table.config.table.split("."), utils.toScalaMap({"edate": "99991231"})
    old = metastore.getPartition(*name, spec)
    planted = utils.toScalaMap(
        {"numRows": "1", "COLUMN_STATS_ACCURATE": '{"BASIC_STATS":"true"}', "STATS_GENERATED": "TASK"}
    )
    metastore.alterPartitions(*name, utils.toSeq([old.copy(spec, old.storage(), planted, 0, 0, old.stats())]))
    assert "numRows" in str(metastore.getPartition(*name, spec).parameters())

    table.load(frame(spark, [[1, "a"], [2, "a"]]), "2024-01-02")

    partition = metastore.getPartition(*name, spec)
    assert "numRows" not in str(partition.parameters()) and "ACCURATE" not in str(partition.parameters())
    assert partition.stats().isEmpty() or partition.stats().get().rowCount().isEmpty()
    assert "rows" not in str(
        spark.sql(f"DESCRIBE EXTENDED {table.config.table}").where("col_name = 'Statistics'").collect()
    )


@pytest.mark.ci
def test_superseded_files_and_orphans_go_after_the_grace_period(new_hive_table, spark, monkeypatch):
    chaos = Chaos(new_hive_table())
    table, first_files = chaos.table, data_files(chaos.table)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        stop(patch, ParquetLedger, "_claim", "before")
        chaos.apply(chaos.draw("daily"))
    chaos.run(chaos.draw("daily"))
    assert first_files.keys() < data_files(table).keys() > live_files(table.history())

    chaos.table = ZipperTable.from_config(spark, {"table": table.config.table, "keys": ["id"], "grace_hours": 0})
    chaos.run(chaos.draw("daily"))

    assert data_files(table).keys() == live_files(table.history())
    chaos.assert_equal()


@pytest.mark.ci
def test_nothing_outside_the_root_is_deleted(new_hive_table, spark, tmp_path):
    table = new_hive_table(publish="repoint", grace_hours=0)
    spark.sql("CREATE DATABASE IF NOT EXISTS dw")
    spark.sql(
        f"CREATE TABLE {table.config.table} (id int, status varchar(3), sdate string) "
        "PARTITIONED BY (edate string) STORED AS PARQUET"
    )
    frame(spark, [[1, "a", "20240101"]], "id int, status string, sdate string").write.parquet(f"{tmp_path}/elsewhere")
    spark.sql(f"ALTER TABLE {table.config.table} ADD PARTITION (edate = '99991231') LOCATION '{tmp_path}/elsewhere'")
    with pytest.raises(TableStateError, match="adopt"):
        table.load(frame(spark, [[1, "b"]]), "2024-01-02")
    table.adopt("2024-01-01")

    with pytest.raises(SchemaError, match="longer value"):
        table.load(frame(spark, [[1, "long"]]), "2024-01-02")
    table.load(frame(spark, [[1, "b"]]), "2024-01-02")

    assert spark.read.parquet(f"{tmp_path}/elsewhere").count() == 1
    assert_rows(table.history(), [[1, "a", "20240101", "20240101"], [1, "b", "20240102", "99991231"]])


@pytest.mark.ci
def test_publish_overwrite_serves_readers_of_the_directory(new_hive_table, spark):
    chaos = Chaos(new_hive_table())
    config = {"table": chaos.table.config.table, "keys": ["id"], "publish": "overwrite", "grace_hours": 0}
    chaos.table = ZipperTable.from_config(spark, config)
    for operation in ("daily", "rollback"):
        chaos.run(chaos.draw(operation))
        by_path = spark.read.schema("id int, status string, sdate string, edate string").parquet(
            str(root_of(chaos.table))
        )
        assert sorted(by_path.collect()) == sorted(chaos.table.history().collect())
    assert {path.parent.parent for path in data_files(chaos.table)} == {root_of(chaos.table)}
    chaos.assert_settled()


@pytest.mark.ci
def test_table_that_is_gone_is_not_started_again_on_its_old_ledger(new_hive_table, spark):
    table = new_hive_table()
    table.load(frame(spark, [[1, "a"]]), "2024-01-01")
    shutil.rmtree(root_of(table))
    spark.sql(f"DROP TABLE {table.config.table}")
    with pytest.raises(TableStateError, match="DROP TABLE"):
        table.load(frame(spark, [[1, "a"]]), "2024-01-02")


def test_partition_discovery_is_turned_off_before_a_partition_moves(new_hive_table, spark):
    table = new_hive_table()
    table.load(frame(spark, [[1, "a"]]), "2024-01-01")
    spark.sql(f"ALTER TABLE {table.config.table} SET TBLPROPERTIES ('discover.partitions' = 'TRUE')")

    assert "discover.partitions" in table.load(frame(spark, [[1, "b"]]), "2024-01-02").notes[0]
    assert spark.sql(f"SHOW TBLPROPERTIES {table.config.table} ('discover.partitions')").first().value == "false"

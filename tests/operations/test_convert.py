"""Copying a history into a table of another shape, format or types."""

import json

import pytest

from tests.support.chaos import Chaos
from tests.support.frames import assert_rows, frame
from tests.support.shapes import SHAPES
from tests.support.storage import data_files, stored_table
from zipper_spark import GuardError, SchemaError, TableStateError, ZipperTable


@pytest.mark.slow
def test_through_shapes_and_formats_with_the_loaded_dates(new_hive_table):
    chaos = Chaos(new_hive_table(stored_as="orc"))
    chaos.run({"op": "load", "date": "2024-01-09", "rows": chaos.rows()})
    for shape, storage in (("by_flag_and_end", {}), ("dbt", {"format": "delta"}), ("by_month", {})):
        old, files = chaos.table, data_files(chaos.table)
        chaos.table, chaos.shape, chaos.runs = new_hive_table(**SHAPES[shape], **storage), SHAPES[shape], 1
        old.convert(chaos.table, dry_run=True)
        assert not stored_table(chaos.table).exists()

        old.convert(chaos.table)

        assert data_files(old) == files
        assert "made before" in " ".join(old.convert(chaos.table).notes)
        assert shape != "by_flag_and_end" or stored_table(chaos.table).file_format == "orc"
        chaos.run({"op": "load", "date": "2024-01-05", "rows": chaos.rows()})  # it holds until the 9th
        chaos.assert_settled()
        with pytest.raises(TableStateError, match="history of its own"):
            old.convert(chaos.table)


@pytest.mark.slow
def test_the_command_that_adopt_prints_for_a_text_table(spark, zipper, tmp_path):
    spark.sql("CREATE TABLE in_text (id int, code varchar(3), sdate string, edate string) STORED AS TEXTFILE")
    spark.sql("INSERT INTO in_text VALUES (1, 'a', '20240101', '20240101'), (1, 'b', '20240102', '99991231')")
    zipper("init in_text --out t.yaml")
    command = "convert t.yaml new.yaml --last-date 2024-01-02"
    assert command in " ".join(zipper("adopt t.yaml --last-date 20240102", expect=5).err.split())
    (tmp_path / "new.yaml").write_text((tmp_path / "t.yaml").read_text().replace("in_text", "from_text"))

    assert json.loads(zipper(f"{command} --type id=bigint --json").out)["operation"] == "convert"

    table = ZipperTable.from_config(spark, tmp_path / "new.yaml")
    assert table.load(frame(spark, [[1, "b"]], "id bigint, code string"), "2024-01-03").unchanged == 1
    expected = [[1, "a", "20240101", "20240101"], [1, "b", "20240102", "99991231"]]
    assert_rows(table.history(), expected, "id bigint, code string, sdate string, edate string")


@pytest.mark.slow
def test_nothing_is_lost_unasked(spark, new_hive_table):
    spark.sql(
        "CREATE VIEW within_a_day AS VALUES "
        "(1, '007', timestamp'2024-01-01 08:00:00Z', timestamp'2024-01-01 09:00:00Z'), "
        "(1, '8', timestamp'2024-01-01 09:00:00Z', NULL) AS t(id, code, sdate, edate)"
    )
    validity = {"type": "timestamp", "open_end": "none"}
    old = new_hive_table(table="within_a_day", validity=validity, time_zone="UTC", partition_by=[])
    new = new_hive_table()
    with pytest.raises(SchemaError, match="'007', which int cannot hold"):
        old.convert(new, "2024-01-01", types={"code": "int"})
    with pytest.raises(GuardError, match=r"1 version.*--force"):
        old.convert(new, "2024-01-01")
    old.convert(new, "2024-01-01", force=True)
    assert_rows(new.history(), [[1, "8", "20240101", "99991231"]], "id int, code string, sdate string, edate string")


@pytest.mark.ci
@pytest.mark.parametrize("types", [{}, {"id": "string"}], ids=str)
def test_char_key_still_matches_input_without_padding(new_hive_table, spark, types):
    old, new = new_hive_table(), new_hive_table()
    spark.sql("CREATE DATABASE IF NOT EXISTS dw")
    spark.sql(f"CREATE TABLE {old.config.table} (id char(5), v string, sdate string, edate string) STORED AS PARQUET")
    spark.sql(f"INSERT INTO {old.config.table} VALUES ('ab', 'a', '20240101', '99991231')")
    old.convert(new, "2024-01-01", types)
    result = new.load(spark.sql("SELECT 'ab' AS id, 'b' AS v"), "2024-01-02")
    assert (result.inserted, result.updated) == (0, 1)

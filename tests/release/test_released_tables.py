"""Tables and ledgers that the release wrote open, whole, with today's code."""

import hashlib
import json
from pathlib import Path
from unittest.mock import patch

import pytest

from tests.release.story import carry_on, write_with_release
from tests.support.frames import frame
from zipper_spark import ZipperTable

STORAGE = {
    "repoint": {"publish": "repoint"},
    "overwrite": {"publish": "overwrite"},
    "unfinished": {"publish": "repoint"},
    "delta": {"format": "delta"},
}
LEDGER = (
    "format_version int, run_id string, operation string, first_date date, last_date date, inserted bigint, "
    "updated bigint, deleted bigint, unchanged bigint, duplicates bigint, forced boolean, committed_at timestamp, "
    "entry string"
)


class Killed(BaseException):
    pass


@pytest.mark.ci
@pytest.mark.parametrize("storage", STORAGE)
def test_table_that_the_release_wrote(storage, first_release, spark):
    config = {"table": f"released.{storage}", "keys": ["id"], **STORAGE[storage]}
    old = first_release.ZipperTable.from_config(spark, config)
    if storage == "unfinished":
        with (
            patch.object(first_release.stores.hive.HiveStore, "_add_columns", side_effect=Killed),
            pytest.raises(Killed),
        ):
            write_with_release(old)
    else:
        write_with_release(old)

    carry_on(ZipperTable.from_config(spark, {**config, "grace_hours": 0}), is_finished=storage != "unfinished")


def test_hive_table_rebuilt_from_version_1_entries(spark, tmp_path):
    """The fixture has the release's entries as they were stored, with ROOT for the table's directory."""
    stored = json.loads(Path(__file__).with_name("ledger_v1_hive.json").read_text().replace("ROOT", f"file:{tmp_path}"))
    spark.sql("CREATE DATABASE IF NOT EXISTS released")
    spark.sql(
        "CREATE TABLE released.rebuilt (id int, status string, sdate string, tier int) PARTITIONED BY (edate string) "
        f"STORED AS PARQUET LOCATION '{tmp_path}'"
    )
    entries = json.dumps(stored["entries"], separators=(",", ":"))
    for label, partition in stored["partitions"].items():
        place = partition["location"]
        frame(spark, partition["rows"], "id int, status string, sdate string, tier int").coalesce(1).write.parquet(
            place
        )
        spark.sql(f"ALTER TABLE released.rebuilt ADD PARTITION (edate = '{label}') LOCATION '{place}'")
        entries = entries.replace(partition["files"], version_1_digest(Path(place.removeprefix("file:"))))
    create_ledger(spark, "released.rebuilt__runs", json.loads(entries))

    carry_on(ZipperTable.from_config(spark, {"table": "released.rebuilt", "keys": ["id"]}))


def version_1_digest(directory):
    lines = sorted(f"/{file.name} {file.stat().st_size}" for file in directory.glob("part-*"))
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]


def create_ledger(spark, name, entries):
    spark.sql(f"CREATE TABLE {name} ({LEDGER}, seq int, phase string) USING parquet PARTITIONED BY (seq, phase)")
    rows = [[1, e["run_id"], e["operation"], *[None] * 9, json.dumps(e), e["seq"], "commit"] for e in entries]
    frame(spark, rows, f"{LEDGER}, seq int, phase string").coalesce(1).write.insertInto(name)
    spark.sql(f"ALTER TABLE {name} ADD PARTITION (seq = {len(entries)}, phase = 'done')")


def test_ledger_of_version_1_delta_entries(spark):
    entries = json.loads(Path(__file__).with_name("ledger_v1_delta.json").read_text())["entries"]
    spark.sql("CREATE DATABASE IF NOT EXISTS released")
    spark.sql(
        "CREATE TABLE released.rebuilt_delta (id int, status string, sdate string, edate string) "
        "USING delta PARTITIONED BY (edate)"
    )
    create_ledger(spark, "released.rebuilt_delta__runs", entries)

    status = ZipperTable.from_config(
        spark, {"table": "released.rebuilt_delta", "keys": ["id"], "format": "delta"}
    ).status()

    assert (status.loaded_days, str(status.last_date), status.versions, status.open_rows) == (3, "2024-01-04", 4, 2)
    assert [run["operation"] for run in status.recent_runs] == [entry["operation"] for entry in entries]

"""Failures that pass say to retry. Those that will not pass do not."""

import pytest

from tests.support.drops import put
from tests.support.frames import frame
from tests.support.processes import refusing_port
from zipper_spark import OutageError, SourceError
from zipper_spark.operations.failures import ATTEMPTS, with_restarts


def test_source_on_a_file_system_that_is_down(new_hive_table):
    with refusing_port() as port, pytest.raises(OutageError, match=r"ConnectException.*Retry") as refusal:
        new_hive_table(source={"path": f"hdfs://127.0.0.1:{port}/{{date}}.csv"}).run("2024-01-01")
    assert refusal.value.exit_code == 4


def test_a_value_that_reads_like_an_outage_is_bad_input(new_hive_table, spark, tmp_path):
    trace = "java.net.SocketTimeoutException: Read timed out"
    put(tmp_path, {"a.csv": f"id,n\n1,{trace}\n"})
    with pytest.raises(SourceError):
        new_hive_table(source={"path": f"{tmp_path}/a.csv", "schema": "id int, n int"}).run("2024-01-01")
    with pytest.raises(SourceError):
        new_hive_table().load(
            frame(spark, [[1, trace]]).selectExpr("id", "string(raise_error(status)) AS n"), "2024-01-01"
        )


def test_restarts_come_to_an_end():
    attempts = []

    def losing():
        attempts.append(None)
        raise RuntimeError("Checkpoint block rdd_7_0 not found! Either the executor is no longer alive")

    with pytest.raises(OutageError, match="Nothing was changed"):
        with_restarts(losing, "t")
    assert len(attempts) == ATTEMPTS

"""A flat log's positions without event times, and the ops that bring nothing."""

import pytest

from tests.operations.test_event_times import OPEN, assert_history, day
from tests.support.drops import put
from tests.support.frames import assert_rows, frame
from tests.support.records import PLACEHOLDER
from zipper_spark import ConfigError, SourceError

EVENTS = "id int, status string, op string, seq int"
BATCHES = [
    [[1, "a", "I", 10], [1, None, "D", 11], [2, "a", "I", 12], [2, "b", "U", 14]],
    [[4, "d", "I", 20]],
    [[1, "a", "I", 10], [2, "a", "I", 12], [3, "late", "I", 13], [4, "e", "U", 21]],
]
WITHOUT_THE_LATE_ONE = [(2, "b", 1, OPEN), (4, "d", 2, 2), (4, "e", 3, OPEN)]


@pytest.mark.ci
def test_positions_that_fall_back_need_the_users_word(new_hive_table, spark):
    def load(table, number, *positions):
        events = [[key, f"bin.01:{position}"] for key, position in enumerate(positions)]
        return table.load_changes(frame(spark, events, "id int, seq string"), day(number))

    table = new_hive_table(changes={})
    load(table, 1, 99, 1000)
    load(table, 2)
    with pytest.raises(SourceError, match=r"2024-01-03, seq falls back.*changes\.positions"):
        load(table, 3, 998, 999)
    assert load(new_hive_table(table=table.config.table, changes={"positions": "per_batch"}), 3, 1, 2, 3).inserted == 1
    assert load(table, 4, 4).unchanged == 3


@pytest.mark.ci
def test_older_event_changes_nothing_and_a_late_one_counts(new_hive_table, tmp_path):
    for number, batch in enumerate(BATCHES, 1):
        lines = (",".join(str(value or "") for value in each) for each in batch)
        put(tmp_path, {f"{day(number)}.csv": "\n".join(["id,status,op,seq", *lines])})
    config = {"source": {"path": f"{tmp_path}/{{date}}.csv", "schema": "id int"}, "changes": {"positions": "global"}}
    nightly, at_once = new_hive_table(**config), new_hive_table(**config)
    for number in (1, 2, 3, 3):
        nightly.run(day(number))
    at_once.run_backfill(day(1), day(3))
    for table in (nightly, at_once):
        assert_history(table, *WITHOUT_THE_LATE_ONE, (3, "late", 3, OPEN))
    assert nightly.verify(day(3)) == []
    (tmp_path / f"{day(1)}.csv").unlink()
    with pytest.raises(SourceError, match="2024-01-01, which the source no longer has"):
        nightly.run(day(3))


@pytest.mark.slow
def test_dataframes_cannot_be_read_again_so_their_highest_position_counts(new_hive_table, spark):
    table = new_hive_table(changes={"positions": "global"})
    for number, batch in enumerate(BATCHES, 1):
        table.load_changes(frame(spark, batch, EVENTS), day(number))
    assert_history(table, *WITHOUT_THE_LATE_ONE)


def test_before_images_and_listed_codes_bring_nothing(new_hive_table, spark):
    table = new_hive_table(changes={"skip_values": ["ddl"]})
    events = [[1, "new", "+U", 1], [1, "old", "-U", 2], [2, "old", "UPDATE_PREIMAGE", 3], [None, None, "DDL", None]]
    table.load_changes(frame(spark, events, EVENTS), day(1))
    assert_rows(table.current(), [[1, "new"]], "id int, status string")
    with pytest.raises(ConfigError, match="before an update"):
        new_hive_table(changes={"upsert_values": ["+U", "-U"]})


@pytest.mark.ci
def test_placeholder_of_a_key_without_a_row_is_refused(new_hive_table, spark):
    table, batch = new_hive_table(changes={}), frame(spark, [[1, PLACEHOLDER, "U", 1]], EVENTS)
    with pytest.raises(SourceError, match="had no row before"):
        table.load_changes(batch, day(1))
    table.load_changes(batch, day(1), force=True)
    assert_history(table, (1, None, 1, OPEN))

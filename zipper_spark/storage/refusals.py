"""The refusals that all formats share."""

from __future__ import annotations

from zipper_spark.errors import ConcurrentRunError, TableStateError
from zipper_spark.model.table_config import TableConfig


def lost_race(config: TableConfig) -> ConcurrentRunError:
    return ConcurrentRunError(f"Another run committed to {config.table} first. Nothing was changed: retry.")


def no_table(config: TableConfig) -> TableStateError:
    return TableStateError(f"{config.table} does not exist yet. Load a first date to create it.")


def table_is_gone(config: TableConfig) -> TableStateError:
    return TableStateError(
        f"{config.table} is gone, but its ledger remains. Restore the table, or start afresh with "
        f"`DROP TABLE {config.ledger}`."
    )


def not_adopted(config: TableConfig) -> TableStateError:
    return TableStateError(
        f"{config.table} exists, but has no ledger of runs. To take it over in place, run "
        "`zipper-spark adopt CONFIG --last-date D`. The date must be the last one that was loaded into it, which "
        "may be later than its last change. "
        f"`zipper-spark init {config.table}` works out its `validity`."
    )


def foreign_write(
    config: TableConfig, cause: str, way_back: str = "put its files and partitions back"
) -> TableStateError:
    return TableStateError(
        f"{config.table} is not as the last run left it: {cause}. Stop whatever else writes to it, and "
        f"see what changed with `zipper-spark verify CONFIG`. Then {way_back and way_back + ', or '}"
        "accept it as it stands with "
        "`zipper-spark adopt CONFIG --last-date D`."
    )


def conversion(config: TableConfig) -> str:
    """Gives the advice to convert, as the end of a sentence."""
    return (
        f"copy {config.table} into a new table: save this configuration as new.yaml, give that another `table`, and "
        "run `zipper-spark convert CONFIG new.yaml --last-date D`."
    )

"""Opening a table of any format at its last committed run, once it is sure that the configuration fits it."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from zipper_spark.errors import ConfigError, TableStateError, ZipperError
from zipper_spark.history.layout import Layout
from zipper_spark.history.stored_starts import is_on
from zipper_spark.model.schema import Schema
from zipper_spark.storage import refusals
from zipper_spark.storage.interface import StoredTable, Transaction, Use
from zipper_spark.storage.ledger.interface import Position
from zipper_spark.storage.reading import fresh_rows


@contextmanager
def begin(table: StoredTable, heal: bool, strict: bool = True, needs_ledger: bool = True) -> Iterator[Transaction]:
    """Begins a transaction at the last committed run.

    `heal` finishes a stopped run; `strict` refuses foreign writes.
    """
    if heal:
        table.check(Use.WRITE)
    if exists := table.exists():
        table.check(Use.OPEN)
    position = table.ledger.position()
    with _blaming_rivals(table, lambda: table.ledger.last_seq() > (position.seq if position else 0)):
        transaction = _open(table, exists, position, heal, strict, needs_ledger)
    with _blaming_rivals(table, lambda: not transaction.is_committed and transaction.is_overtaken()):
        try:
            yield transaction
        except Exception:
            with suppress(Exception):  # the first failure is the one to report
                transaction.abandon()
            raise


def expired_before(table: StoredTable) -> dt.date | None:
    """Gives the date before which the history has expired."""
    if not (announced := table.announced_expiry()):
        return None
    with begin(table, heal=False, strict=False, needs_ledger=False) as transaction:
        return transaction.state.head.expired_before if transaction.state.seq else announced


def take_stored_types(table: StoredTable) -> None:
    """Gives the derived columns of a table that exists the types that they have there."""
    if table.config.derived.columns and table.exists():
        table.config = replace(
            table.config, derived=table.config.derived.typed_as(Schema(table.rows(refresh=True).schema))
        )


def _open(
    table: StoredTable, exists: bool, position: Position | None, heal: bool, strict: bool, needs_ledger: bool
) -> Transaction:
    if not exists:
        if position and position.seq:
            raise refusals.table_is_gone(table.config)
        return table.transaction(None, heal, strict)
    if position is None:
        if needs_ledger:
            raise refusals.not_adopted(table.config)
        return table.transaction(None, heal, strict)
    transaction = table.transaction(position, heal, strict)
    transaction.state.require_same_identity(table.config)
    if strict:
        transaction.state.require_same_derived(table.config)
    if strict or heal:
        _require_same_grain(table, transaction)
    return transaction


def _require_same_grain(table: StoredTable, transaction: Transaction) -> None:
    """Refuses another grain, once events were loaded by their times.

    Ledger format 1 lacks it, so there the rows tell.
    """
    validity, recorded = table.config.validity, transaction.state.head.settings.grain
    if not validity.has_times or validity.grain == (recorded or "event"):
        return
    state = transaction.whole_state
    timed = [date for date, day in state.days.items() if day.zone and date not in state.taken_over]
    if timed and not recorded:
        versions = Layout(state.columns, table.config).pack_versions(fresh_rows(table))
        starts = versions.selectExpr("explode(array(since, until)) AS moment").where("length(moment) > 10")
        recorded = "" if starts.where(is_on("moment", timed)).isEmpty() else "event"
    if timed and recorded:
        raise ConfigError(
            f"{table.config.table} was loaded with `validity.grain` {recorded}, and the configuration now gives "
            f"{validity.grain}. Change it back, or load the log into a new table."
        )


@contextmanager
def _blaming_rivals(table: StoredTable, is_overtaken: Callable[[], bool]) -> Iterator[None]:
    """Reports a failure as a lost race if a rival has committed. That can look like a foreign write, or a lost file."""
    try:
        yield
    except Exception as error:
        is_own_fault = isinstance(error, ZipperError) and not isinstance(error, TableStateError)
        if not is_own_fault and _surely(is_overtaken):
            raise refusals.lost_race(table.config) from error
        raise


def _surely(test: Callable[[], bool]) -> bool:
    try:
        return test()
    except Exception:  # the first failure is the one to report
        return False

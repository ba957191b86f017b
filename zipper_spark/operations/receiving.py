"""Reading dates from the configured source, and refusing those that have only partly arrived."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence

from pyspark.sql import functions as F

from zipper_spark.errors import ConfigError, NotArrivedError, OutOfOrderError
from zipper_spark.inputs import file_digests, parts, sources
from zipper_spark.inputs.commits import is_over
from zipper_spark.inputs.delivery import Delivery
from zipper_spark.inputs.tables import names_the_date
from zipper_spark.model.calendar import Day, Receipt
from zipper_spark.model.table_config import TableConfig
from zipper_spark.operations.run import Run

_PARTS_SHOWN = 5


class Receiver:
    """Collects one run's input."""

    def __init__(self, run: Run) -> None:
        self.run, self.spark, self.config = run, run.spark, run.config
        self.source = sources.source_of(run.config)
        self.deliveries: list[Delivery] = []
        self._parts: parts.Parts = {}
        self._files: dict[dt.date, str] = {}
        self._absent: set[dt.date] = set()
        self._unfinished: set[dt.date] = set()

    @property
    def dates(self) -> set[dt.date]:
        return {day for delivery in self.deliveries for day in delivery.dates}

    def read(self, dates: Sequence[dt.date], skips_unfinished: bool = False) -> list[dt.date]:
        """Reads dates that the user has asked for. Returns those that the source lacks."""
        may_be_empty = self._look_at_parts(dates)
        if not self.run.config.is_partial and self.run.operation != "backfill":  # the guard refuses an empty snapshot
            may_be_empty = dates
        return self._take(
            dates, sources.read_days(self.spark, self._config_for(dates), dates, may_be_empty, skips_unfinished)
        )

    def look_for(self, dates: Sequence[dt.date]) -> list[dt.date]:
        """Reads dates that nobody has asked for."""
        if not (dates and self.source.is_dated):
            return list(dates)
        return self._take(
            dates, sources.look_for_days(self.spark, self._config_for(dates), dates, self._look_at_parts(dates))
        )

    def with_other_files(self, loaded: Mapping[dt.date, Day]) -> list[dt.date]:
        """Lists those of the dates that came from this source, and whose files are not known to be the same."""
        digest = parts.digest_of(self.source)
        known = {
            date: day.receipt.files
            for date, day in sorted(loaded.items())
            if not day.receipt.is_absent
            and (day.receipt.source == digest or file_digests.is_of(day.receipt.files, self.source))
        }
        now = file_digests.of_dates(self.spark, self.source, list(known)) if known else {}
        return [date for date in known if now[date] != known[date]]

    def take_as_empty(self, dates: Sequence[dt.date]) -> None:
        self._absent.update(dates)
        self.deliveries += [Delivery(None, [day]) for day in dates]

    def receipts(self) -> dict[dt.date, Receipt]:
        """Lists each date's parts. It refuses for the first date that lacks a part."""
        loaded, digest = self.run.loaded_days(min(self.dates)), parts.digest_of(self.source)
        receipts: dict[dt.date, Receipt] = {}
        known = sorted({*loaded, *self.dates})
        previous = dict(zip(known[1:], known))
        for day in sorted(self.dates):
            expected, found = (
                self._expected(day, previous.get(day), loaded, receipts),
                self._parts.get(day, frozenset()),
            )
            lacking = [] if day in self._absent or self.run.force else parts.lacking(expected, found)
            if day in self._absent or (lacking and self._is_quiet(day)):
                receipts[day] = Receipt(digest, expected, is_absent=True)  # the next date is held to the same parts
            elif lacking:
                raise self._partly_arrived(day, lacking)
            else:
                receipts[day] = Receipt(digest, found) if self.source.requires is None else Receipt()
        return {day: self._with_files(day, receipt) for day, receipt in receipts.items()}

    def _with_files(self, day: dt.date, receipt: Receipt) -> Receipt:
        if self._files.get(day) == "" and not (receipt.is_absent or self._parts[day]):
            raise ConfigError(
                f"source.recheck_days cannot tell which files are those of {day}: no path that the query reads has "
                "the date in it. Nothing was changed. Read a table that is partitioned by date, or remove the setting."
            )
        return receipt._replace(files=self._files.get(day, ""), is_unfinished=day in self._unfinished)

    def _note_unfinished(self, dates: Sequence[dt.date]) -> None:
        self._unfinished.update(day for day in dates if not is_over(day, self.config.time_zone))
        if self._unfinished and self.run.transaction.config.changes and not self.config.changes:
            raise NotArrivedError(
                f"{min(self._unfinished)} is not over, and the log could not add the rest to its snapshot. Nothing was "
                "changed. Take the snapshot of an earlier date, or wait."
            )

    def _config_for(self, dates: Sequence[dt.date]) -> TableConfig:
        """Gives the configuration to read the dates with."""
        if not self.source.is_feed:
            return self.config
        loaded = self.run.loaded_days(dates[0])
        first = min(loaded, default=dates[0])
        if dates[0] < first and loaded[first].partial and first not in dates:
            raise OutOfOrderError(
                f"The history begins with all rows of {first}, so an earlier date needs the feed up to then. "
                f"Nothing was changed. Run `zipper-spark backfill CONFIG --from {dates[0]} --to {first}`."
            )
        return sources.opening(self.config, dates[0], loaded)

    def _look_at_parts(self, dates: Sequence[dt.date]) -> Sequence[dt.date]:
        """Lists the parts before the rows are read, so that none counts that came too late.

        It gives the batches found.
        """
        self._parts.update(parts.of_dates(self.spark, self.source, dates))
        if self.source.reads_commits:
            self._note_unfinished(dates)
        if self.source.recheck_days:
            self._files.update(file_digests.of_dates(self.spark, self.source, dates[-self.source.recheck_days :]))
        if not self.run.config.is_partial:
            return []
        return dates if names_the_date(self.source) else [day for day in dates if self._parts[day]]

    def _take(self, dates: Sequence[dt.date], deliveries: Sequence[Delivery]) -> list[dt.date]:
        self.deliveries += deliveries
        return sorted(set(dates) - self.dates)

    def _expected(
        self, day: dt.date, previous: dt.date | None, loaded: Mapping[dt.date, Day], receipts: Mapping[dt.date, Receipt]
    ) -> frozenset[str]:
        """Gives the parts that the date had when it was accepted, or else what the date before it had."""
        if self.source.requires is not None:
            return frozenset(self.source.requires)
        digest = parts.digest_of(self.source)
        if day in loaded and loaded[day].receipt.source == digest:
            return loaded[day].receipt.parts
        if previous is None:
            return frozenset()
        receipt = receipts.get(previous) or loaded[previous].receipt
        if receipt.source == digest:
            return receipt.parts
        # It was adopted or came from elsewhere, so only the source can tell.
        return parts.of_dates(self.spark, self.source, [previous])[previous] if self.source.is_dated else frozenset()

    def _is_quiet(self, day: dt.date) -> bool:
        """Tells whether a day was quiet.

        A query may find the partition of a table that it joins, and none of the log.
        """
        delivery = next(each for each in self.deliveries if day in each.dates)
        if not self.source.has_quiet_days or self.source.path or delivery.rows is None:
            return False
        return delivery.rows.where(F.expr(delivery.date_sql) == str(day)).isEmpty()

    def _partly_arrived(self, day: dt.date, lacking: Sequence[str]) -> NotArrivedError:
        shown = ", ".join(parts.described(part, self.source, day) for part in lacking[:_PARTS_SHOWN])
        shown += f" and {len(lacking) - _PARTS_SHOWN:,} more" if lacking[_PARTS_SHOWN:] else ""
        reason, way_out = "source.requires asks for", ""
        if self.source.requires is None:
            reason = "was there for the date before, or when this date was loaded"
            way_out = " If the parts differ from day to day, set source.requires to the tables to wait for, or to []."
        return NotArrivedError(
            f"The input for {day} lacks {shown}, which {reason}. Nothing was changed. Wait for it or, if the day is "
            f"whole without it, pass --force.{way_out}"
        )

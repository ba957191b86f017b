"""A table as its ledger describes it."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from zipper_spark.errors import ConfigError
from zipper_spark.model.batch import Batch
from zipper_spark.model.calendar import Day
from zipper_spark.model.schema import Schema
from zipper_spark.model.table_config import TableConfig
from zipper_spark.storage.ledger import codec
from zipper_spark.storage.ledger.entry import Entry, Head, Kind, Partition, Settings, SideRows


@dataclass(frozen=True)
class State:
    """From the last entry's head alone, or from all entries."""

    columns: Schema = field(default_factory=Schema)  # data columns; none if there is no table yet
    last: Entry | None = None
    days: Mapping[dt.date, Day] = field(default_factory=dict)
    partitions: Mapping[str, Partition] = field(default_factory=dict)
    is_finished: bool = True  # False if the last run has committed, and was stopped before its end
    adopted: frozenset[dt.date] = frozenset()  # the days that someone else loaded; a head does not know them
    taken_over: frozenset[dt.date] = frozenset()  # as `adopted`, even if we have loaded them again since
    batches: Mapping[dt.date, Batch] = field(default_factory=dict)  # with event times: the accepted landing dates
    side_rows: Mapping[tuple[Kind, int], SideRows] = field(default_factory=dict)  # by run; a head knows the oldest

    @classmethod
    def at(cls, last: Entry | None, is_finished: bool = True) -> State:
        """Builds the state from the entry's head."""
        head = last.head if last else Head()
        side_rows = {(rows.kind, rows.run): rows for rows in filter(None, [head.oldest_side_rows])}
        return cls(Schema(), last, head.days, head.partitions, is_finished, batches=head.batches, side_rows=side_rows)

    @property
    def seq(self) -> int:
        return self.last.seq if self.last else 0

    @property
    def head(self) -> Head:
        return self.last.head if self.last else Head()

    @property
    def readable_days(self) -> list[dt.date]:
        """Lists the loaded dates that have not expired."""
        return sorted(day for day in self.days if day >= (self.head.expired_before or day))

    def rows(self, label: str) -> int:
        return self.partitions[label].rows if label in self.partitions else 0

    @property
    def filled_labels(self) -> list[str]:
        return sorted(label for label, partition in self.partitions.items() if partition.rows)

    def kept(self, *kinds: Kind) -> list[SideRows]:
        """Lists the side rows of these kinds that are not gone."""
        return [rows for rows in self.side_rows.values() if rows.kind in kinds and rows.directory]

    @property
    def rejects(self) -> dict[dt.date, SideRows]:
        """Gives, for each date that has rejects, the side rows that hold them."""
        runs = {date: batch.bad_rows for date, batch in self.batches.items() if batch.bad_rows}
        runs |= {date: max(day.bad_rows, runs.get(date, 0)) for date, day in self.days.items() if day.bad_rows}
        return {date: rows for rows in self.kept(Kind.REJECTS) for date in rows.dates if runs.get(date) == rows.run}

    def after(self, entries: Iterable[Entry]) -> State:
        days, partitions, adopted = dict(self.days), dict(self.partitions), set(self.adopted)
        batches, taken_over, side_rows = dict(self.batches), set(self.taken_over), dict(self.side_rows)
        for entry in entries:
            if entry.dropped_from:
                days = {date: day for date, day in days.items() if date < entry.dropped_from}
                batches = {date: batch for date, batch in batches.items() if date < entry.dropped_from}
                taken_over &= {*days, *entry.loaded}
            if entry.operation == "adopt":
                partitions = {}
            if entry.operation != "adopt":
                adopted.difference_update(entry.loaded)
            elif not entry.undone_run:
                adopted.update(entry.loaded)
                taken_over.update(entry.loaded)
            adopted.update(entry.adopted)
            taken_over.update(entry.adopted, entry.taken_over)
            days.update(entry.loaded)
            partitions.update(entry.partitions)
            for label in entry.dropped_partitions:
                del partitions[label]
            batches.update(entry.batches)
            side_rows.update({(rows.kind, rows.run): rows for rows in entry.side_rows})
        adopted &= days.keys()
        return replace(
            self,
            days=days,
            partitions=partitions,
            adopted=frozenset(adopted),
            taken_over=frozenset(taken_over),
            batches=batches,
            side_rows=side_rows,
        )

    def with_head(self, entry: Entry, config: TableConfig, **changes: Any) -> Entry:
        """Gives the entry, with the head that follows from it."""
        after = self.after([entry])
        dates = sorted(after.days)[-2:]
        partitioning = config.partitioning
        labels = [partitioning.open_label]
        if dates:
            labels += [partitioning.label(dates[-1]), *partitioning.to_read(dates[-1], after.filled_labels)]
        head = replace(
            self.head,
            days={date: after.days[date] for date in dates},
            partitions={label: after.partitions[label] for label in labels if label in after.partitions},
            settings=settings_of(config),
            batches={date: b for date, b in after.batches.items() if date in dates or b.reaches(dates[-1])},
            expired_before=entry.expired_before or self.head.expired_before,
            erasure=max(filter(None, [entry.erasure, self.head.erasure]), key=lambda e: e.until, default=None),
            oldest_side_rows=min(after.kept(Kind.REPLACED, Kind.REJECTS), key=lambda rows: rows.made_at, default=None),
            rejects_run=self.head.rejects_run if after.rejects == self.rejects else entry.seq,
            **changes,
        )
        return replace(entry, head=head)

    def require_same_identity(self, config: TableConfig) -> None:
        if not self.days:
            return
        before, now = self.head.settings, settings_of(config)
        identity = {"keys": (before.keys, now.keys), "validity": (before.conventions, now.conventions)}
        for setting, (recorded, configured) in identity.items():
            if recorded != configured:
                raise ConfigError(
                    f"{config.table} was loaded with `{setting}` {recorded}, and the configuration "
                    f"now gives {configured}. Change it back, or copy it into a new table with `zipper-spark convert`."
                )

    def require_same_derived(self, config: TableConfig) -> None:
        """Refuses other derived columns.

        Only `adopt` may change them, because it checks the values that the table has.
        """
        before, now = self.head.settings.derived, codec.derived_of(config)
        if self.days and before != now:
            raise ConfigError(
                f"{config.table} was loaded with `derived` as {before or 'none'}, and the configuration now gives "
                f"{now or 'none'}. Change it back, or have the table checked with "
                f"`zipper-spark adopt CONFIG --last-date {max(self.days)}`."
            )


def settings_of(config: TableConfig) -> Settings:
    def names(columns: Iterable[str]) -> list[str]:
        return sorted(name.lower() for name in columns)

    return Settings(
        keys=names(config.keys),
        conventions=codec.conventions_of(config),
        track=None if config.track is None else names(config.track),
        ignore=names(config.ignore),
        overwrite=names(config.overwrite),
        publish=config.format_options.get("publish", "repoint"),
        derived=codec.derived_of(config),
        grain=config.validity.grain if config.validity.has_times else "",
    )

"""A table as its ledger describes it."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pyspark.sql import types as T

from zipper_spark.errors import ConfigError
from zipper_spark.ledger import codec
from zipper_spark.ledger.entry import Entry, Head, Partition, Settings
from zipper_spark.model.calendar import Day
from zipper_spark.model.table_config import TableConfig
from zipper_spark.model.validity import Validity


@dataclass(frozen=True)
class State:
    """From the last entry's head alone, or from all entries if `is_whole`."""

    columns: list[T.StructField] = field(default_factory=list)  # data columns; none if there is no table yet
    last: Entry | None = None
    days: Mapping[dt.date, Day] = field(default_factory=dict)
    partitions: Mapping[str, Partition] = field(default_factory=dict)
    is_whole: bool = True
    is_finished: bool = True
    adopted: frozenset[dt.date] = frozenset()  # the days that someone else loaded; known only if `is_whole`

    @property
    def seq(self) -> int:
        return self.last.seq if self.last else 0

    @property
    def head(self) -> Head:
        return self.last.head if self.last else Head()

    def rows(self, label: str) -> int:
        return self.partitions[label].rows if label in self.partitions else 0

    def labels_from(self, day: dt.date, validity: Validity) -> list[str]:
        """The partitions with versions that hold on the eve of `day` or later."""
        untils = {label: validity.until(label) for label, partition in self.partitions.items() if partition.rows}
        return sorted(label for label, until in untils.items() if until is not None and until >= day)

    def after(self, entries: Iterable[Entry]) -> State:
        days, partitions, adopted = dict(self.days), dict(self.partitions), set(self.adopted)
        for entry in entries:
            if entry.dropped_from:
                days = {date: day for date, day in days.items() if date < entry.dropped_from}
            if entry.operation == "adopt":
                partitions = {}
            if entry.operation != "adopt":
                adopted.difference_update(entry.loaded)
            elif not entry.undone_run:
                adopted.update(entry.loaded)
            days.update(entry.loaded)
            partitions.update(entry.partitions)
        return replace(self, days=days, partitions=partitions, adopted=frozenset(adopted & days.keys()))

    def with_head(self, entry: Entry, config: TableConfig, **changes: Any) -> Entry:
        """The entry, with the head that follows from it."""
        after = self.after([entry])
        dates = sorted(after.days)[-2:]
        labels = [config.validity.open_label, *map(config.validity.label, dates[-1:])]
        head = replace(
            self.head,
            days={date: after.days[date] for date in dates},
            partitions={label: after.partitions[label] for label in labels if label in after.partitions},
            settings=settings_of(config),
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
                    f"now gives {configured}. Change it back, or backfill a new table."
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
        publish=config.publish or "repoint",
    )

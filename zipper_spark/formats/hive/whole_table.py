"""A Hive table without partitions, handled as one partition: it is the table's own location that moves."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from zipper_spark.formats.hive.partitions import Partitions
from zipper_spark.model.partitioning import WHOLE_TABLE
from zipper_spark.spark import catalog, sql
from zipper_spark.spark.files import overlap


class WholeTable(Partitions):
    """Its plain directory is the table's, and our folders are no part of that."""

    def labels(self) -> set[str]:
        is_in_use = self._location() != self.root or any(file.size for file in self.files_in(self.root))
        return {WHOLE_TABLE} if is_in_use else set()

    def directory_name(self, label: str) -> str:
        return label

    def plain_directory(self, label: str) -> str:
        return self.root

    def overlap(self, one: str, other: str) -> bool:
        others = {one, other} - {self.root}
        if len(others) == 1 and one != other and self.is_in_run(others.pop()):
            return False
        return overlap(one, other)

    def directories_in_use(self) -> set[str]:
        return {self._location()}

    def locations(self, labels: Sequence[str]) -> dict[str, str]:
        return {label: self._location() for label in labels}

    def point(self, locations: Mapping[str, str]) -> None:
        if locations[WHOLE_TABLE] != self._location():
            self.spark.sql(f"ALTER TABLE {self.table} SET LOCATION {sql.text(locations[WHOLE_TABLE])}")
        if self._metastore:
            self._metastore.drop_table_statistics()
        self.known_labels.add(WHOLE_TABLE)
        self.spark.catalog.refreshTable(self.table)

    def turn_off_discovery(self) -> bool:
        return False

    def _root_of(self, location: str) -> str:
        return re.sub(rf"/_?zipper/[^/]+/{WHOLE_TABLE}$", "", location)

    def _location(self) -> str:
        description = catalog.describe(self.spark, self.table)
        assert description
        return description.location

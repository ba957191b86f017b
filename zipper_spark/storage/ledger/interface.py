"""What a ledger does. Each format brings its own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from pyspark.sql import DataFrame

from zipper_spark.storage.ledger.entry import Entry


class Position(NamedTuple):
    seq: int  # of the last entry, or 0
    is_done: bool


class Ledger(ABC):
    @abstractmethod
    def create(self) -> None:
        """Creates the ledger, unless it exists."""

    @abstractmethod
    def position(self) -> Position | None:
        """Tells where the ledger ends. It gives None if there is no ledger."""

    @abstractmethod
    def entries(self, first: int, last: int) -> list[Entry]: ...

    @abstractmethod
    def frame(self) -> DataFrame:
        """Gives `seq` and the codec's columns, with one row for each entry."""

    @abstractmethod
    def append(self, entry: Entry, name: str) -> bool:
        """Records the entry, under a `name` that no other call uses. It gives False if another run has its `seq`."""

    @abstractmethod
    def write_side_rows(self, name: str, rows: DataFrame, by: str = "") -> None:
        """Stores rows beside the ledger. They count only once an entry names them.

        With the column `by`, those of each value get a name of their own: `<name>/<by>=<value>`.
        """

    @abstractmethod
    def side_rows(self, names: Sequence[str], columns: str) -> DataFrame:
        """Reads side rows. A column that they lack is NULL."""

    @abstractmethod
    def side_row_names(self, folder: str) -> set[str]:
        """Lists the names that begin with `<folder>/`, whether or not an entry has them."""

    @abstractmethod
    def delete_side_rows(self, name: str) -> None: ...

    def last_seq(self) -> int:
        return (self.position() or Position(0, True)).seq

    def entry(self, seq: int) -> Entry:
        return self.entries(seq, seq)[0]

"""A run's own branch. Moving `main` forward to it fails if `main` has moved, and that is the compare-and-swap."""

from __future__ import annotations

import random
import time
from dataclasses import dataclass

from zipper_spark.spark import catalog, sql
from zipper_spark.spark.outages import full_text
from zipper_spark.storage.iceberg.metadata import MAIN, Metadata

_ATTEMPTS = 8


@dataclass(frozen=True)
class Branch:
    metadata: Metadata
    name: str

    @property
    def table(self) -> str:
        return f"{self.metadata.quoted_name}.branch_{self.name}"

    def create(self, base: int | None) -> None:
        start = "" if base is None else f" AS OF VERSION {base}"
        self._change(f"ALTER TABLE {self.metadata.quoted_name} CREATE BRANCH IF NOT EXISTS {self.name}{start}")

    def publish(self) -> None:
        self._change(self.metadata.call("fast_forward", f"branch => '{MAIN}'", f"to => {sql.text(self.name)}"))

    def drop(self) -> None:
        self._change(f"ALTER TABLE {self.metadata.quoted_name} DROP BRANCH IF EXISTS {self.name}")

    def _change(self, statement: str) -> None:
        """Tries again, as Iceberg does for a write but not for a branch, if any other commit came at that moment."""
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                self.metadata.spark.sql(statement).collect()
                return
            except Exception as error:
                if attempt == _ATTEMPTS or "CommitFailedException" not in full_text(error):
                    raise
            time.sleep(random.uniform(0, 0.1 * attempt))
            catalog.refresh(self.metadata.spark, self.metadata.quoted_name)

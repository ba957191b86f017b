"""What the ledger records of erased keys."""

from __future__ import annotations

import datetime as dt
import uuid
from dataclasses import dataclass


@dataclass(frozen=True)
class Erasure:
    name: str  # of the side rows that have the keys' hashes
    salt: str  # one for each table
    until: dt.date  # the last date whose input is screened

    @classmethod
    def new(cls, salt: str, until: dt.date) -> Erasure:
        return cls(f"erased-{uuid.uuid4().hex}", salt, until)

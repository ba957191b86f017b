"""Noticing that the positions of a log without event times fall back, as after a replayed topic or a new server.

A batch's highest rank is kept in the ledger as text, and compared with the next batch's lowest.
"""

from __future__ import annotations

import json
from decimal import Decimal


def position(rank: str, kinds: str) -> str:
    """`kinds` says how the rank's text columns were ordered. Positions of different kinds cannot be compared."""
    return f"{kinds} {rank}"


def falls_back(lowest: str, highest_before: str) -> bool:
    if not (lowest and highest_before):
        return False
    (kinds, terms), (kinds_before, terms_before) = _parts(lowest), _parts(highest_before)
    is_alike = kinds == kinds_before and list(map(type, terms)) == list(map(type, terms_before))
    return is_alike and all(isinstance(term, (str, Decimal)) for term in terms) and terms < terms_before


def _parts(written: str) -> tuple[str, list[object]]:
    kinds, _, rank = written.partition(" ")
    return kinds, list(json.loads(rank, parse_float=Decimal, parse_int=Decimal).values())

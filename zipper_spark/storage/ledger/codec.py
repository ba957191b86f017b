"""The stored form of a ledger entry: ledger format 2, as docs/architecture.md describes it. It also reads format 1.

Every stored name is spelled out here, and tables in use depend on each one. A reader takes the fields that it
knows, so a later release may add others at any level.
"""

from __future__ import annotations

import datetime as dt
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pyspark.sql import types as T

from zipper_spark.errors import TableStateError
from zipper_spark.model.batch import Batch, Extent
from zipper_spark.model.calendar import Day, Receipt
from zipper_spark.model.dates import DateRange, as_ranges, days_between, to_date
from zipper_spark.model.managed_column import NULL
from zipper_spark.model.table_config import TableConfig
from zipper_spark.model.timing import Timing
from zipper_spark.results import DayCounts
from zipper_spark.storage.ledger.entry import Account, Entry, Erasure, Head, Kind, Partition, Settings, SideRows

FORMAT_VERSION = 2

# A row of the ledger table. `entry` has everything, and the other columns are for people who query it.
COLUMNS = {
    "format_version": "int",
    "run_id": "string",
    "operation": "string",
    "first_date": "date",
    "last_date": "date",
    "inserted": "bigint",
    "updated": "bigint",
    "deleted": "bigint",
    "unchanged": "bigint",
    "duplicates": "bigint",
    "forced": "boolean",
    "committed_at": "timestamp",
    "entry": "string",
}

# What `runs()` shows of `entry`, as SQL.
SHOWN_FIELDS = (
    "from_json(get_json_object(entry, '$.account.notes'), 'array<string>') AS notes",
    "get_json_object(entry, '$.account.source') AS source",
    "get_json_object(entry, '$.account.plan') AS plan",
    "double(get_json_object(entry, '$.account.seconds')) AS seconds",
    "bigint(coalesce(get_json_object(entry, '$.account.held'), '0')) AS held",
    "transform(from_json(get_json_object(entry, '$.changed_dates'), 'array<array<string>>'), "
    "span -> named_struct('first', date(span[0]), 'last', date(span[1]))) AS changed_dates",
)

Stored = Mapping[str, Any]


def encode_row(entry: Entry) -> list[object]:
    """Gives a value for each of COLUMNS."""
    first, last = (min(entry.dates), max(entry.dates)) if entry.dates else (entry.dropped_from, None)
    summary = [entry.run_id, entry.operation, _encode_date(first), _encode_date(last), *entry.totals, entry.forced]
    return [FORMAT_VERSION, *summary, entry.committed_at, encode(entry)]


def encode(entry: Entry) -> str:
    stored = {
        "zipper_format_version": FORMAT_VERSION,  # it comes first, for `is_entry`
        "seq": entry.seq,
        "operation": entry.operation,
        "loaded": _encode_days(entry.loaded),
        "dropped_from": _encode_date(entry.dropped_from),
        "counts": _encode_counts(entry.counts),
        "partitions": _encode_partitions(entry.partitions),
        "added_columns": [column.jsonValue() for column in entry.added_columns],
        "forced": entry.forced,
        "erased_keys": entry.erased_keys,
        "erased_versions": entry.erased_versions,
        **_unless_empty(undone_run=entry.undone_run, batches=_encode_batches(entry.batches)),
        **_unless_empty(
            widened_columns=[column.jsonValue() for column in entry.widened_columns],
            expired_before=_encode_date(entry.expired_before),
            erasure=_encode_erasure(entry.erasure),
            clustered_by=list(entry.clustered_by),
            dropped_partitions=list(entry.dropped_partitions),
            adopted=_encode_ranges(as_ranges(entry.adopted)),
            taken_over=_encode_ranges(as_ranges(entry.taken_over)),
            side_rows=list(map(_encode_side_rows, entry.side_rows)),
            undid=entry.undid,
            undone_dates=_encode_ranges(as_ranges(entry.undone_dates)),
            account=_encode_account(entry.account),
        ),
        **({} if entry.changed_dates is None else {"changed_dates": _encode_ranges(entry.changed_dates)}),
        "head": _encode_head(entry.head),
        "delta_version": entry.table_version,
        "run_id": entry.run_id,
        "committed_at": entry.committed_at,
    }
    return json.dumps(stored, separators=(",", ":"))


def is_entry(written: str) -> bool:
    return written.startswith('{"zipper_format_version"')


def decode(written: str) -> Entry:
    stored = json.loads(written)
    if (version := stored["zipper_format_version"]) > FORMAT_VERSION:
        raise TableStateError(
            f"The ledger has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade zipper-spark."
        )
    return Entry(
        seq=stored["seq"],
        operation=stored["operation"],
        loaded=_decode_days(stored["loaded"]),
        dropped_from=_decode_date(stored["dropped_from"]),
        counts=_decode_counts(stored["counts"]),
        partitions=_decode_partitions(stored["partitions"]),
        added_columns=[T.StructField.fromJson(column) for column in stored["added_columns"]],
        forced=stored["forced"],
        erased_keys=stored.get("erased_keys", 0),
        erased_versions=stored.get("erased_versions", 0),
        erasure=_decode_erasure(stored.get("erasure")),
        clustered_by=tuple(stored.get("clustered_by", [])),
        undone_run=stored.get("undone_run", ""),
        batches=_decode_batches(stored.get("batches", [])),
        widened_columns=tuple(T.StructField.fromJson(column) for column in stored.get("widened_columns", [])),
        expired_before=_decode_date(stored.get("expired_before")),
        dropped_partitions=tuple(stored.get("dropped_partitions", [])),
        adopted=frozenset(_decode_dates(stored.get("adopted", []))),
        taken_over=frozenset(_decode_dates(stored.get("taken_over", []))),
        side_rows=tuple(map(_decode_side_rows, stored.get("side_rows", []))),
        changed_dates=_decode_ranges(stored["changed_dates"]) if "changed_dates" in stored else None,
        undid=stored.get("undid", 0),
        undone_dates=frozenset(_decode_dates(stored.get("undone_dates", []))),
        account=_decode_account(stored.get("account", {})),
        head=_decode_head(stored["head"]),
        table_version=stored["delta_version"],
        run_id=stored["run_id"],
        committed_at=stored["committed_at"],
        format_version=version,
    )


def conventions_of(config: TableConfig) -> str:
    """Spells a table's date conventions.

    Runs compare this text with the stored one, so its spelling must never change.
    """
    validity, names = config.validity, [name.lower() for name in config.partitioning.names]
    ends = [validity.end, *validity.copies]
    parts = [f"{column.name.lower()} {column.type} {column.format}" for column in (validity.start, *ends)]
    parts += [validity.interval, f"open end {validity.open_end.isoformat()}"]
    parts += [f"open {end.name.lower()} {end.open_as.replace(NULL, 'NULL')}" for end in ends if end.open_as]
    if validity.has_times:
        parts.append(f"in {config.time_zone}")
    if names != [validity.partition.name.lower()]:
        parts.append(f"partitioned by [{' '.join(names)}]")
    return ", ".join(parts)


def derived_of(config: TableConfig) -> str:
    """Spells the derived columns, as `conventions_of` does the dates."""
    derived = config.derived
    parts = [f"{role} {column.name.lower()}" for role, column in derived.by_role.items()]
    if derived.current:
        parts.append(f"open {derived.current.open}, closed {derived.current.closed}")
    if derived.version:
        parts.append(f"from {derived.version.first}")
    return ", ".join(parts)


def _unless_empty(**fields: object) -> Stored:
    return {name: value for name, value in fields.items() if value}


def _encode_date(day: dt.date | None) -> str | None:
    return day.isoformat() if day else None


def _decode_date(stored: str | None) -> dt.date | None:
    return to_date(stored) if stored else None


def _decode_dates(ranges: Iterable[Sequence[str]]) -> list[dt.date]:
    return [day for first, last, *_ in ranges for day in days_between(to_date(first), to_date(last))]


def _encode_head(head: Head) -> Stored:
    return {
        "days": _encode_days(head.days),
        "partitions": _encode_partitions(head.partitions),
        "settings": {
            "keys": head.settings.keys,
            "validity": head.settings.conventions,
            "track": head.settings.track,
            "ignore": head.settings.ignore,
            "overwrite": head.settings.overwrite,
            "publish": head.settings.publish,
            **_unless_empty(derived=head.settings.derived, grain=head.settings.grain),
        },
        "labels": head.labels,
        "app_id": head.app_id,
        **_unless_empty(erasure=_encode_erasure(head.erasure)),
        **_unless_empty(batches=_encode_batches(head.batches), expired_before=_encode_date(head.expired_before)),
        **_unless_empty(oldest_side_rows=head.oldest_side_rows and _encode_side_rows(head.oldest_side_rows)),
        **_unless_empty(rejects_run=head.rejects_run),
    }


def _decode_head(stored: Stored) -> Head:
    settings = stored["settings"]
    return Head(
        days=_decode_days(stored["days"]),
        partitions=_decode_partitions(stored["partitions"]),
        settings=Settings(
            keys=settings["keys"],
            conventions=settings["validity"],
            track=settings["track"],
            ignore=settings["ignore"],
            overwrite=settings["overwrite"],
            publish=settings["publish"],
            derived=settings.get("derived", ""),
            grain=settings.get("grain", ""),
        ),
        labels=stored["labels"],
        app_id=stored["app_id"],
        erasure=_decode_erasure(stored.get("erasure")),
        expired_before=_decode_date(stored.get("expired_before")),
        batches=_decode_batches(stored.get("batches", [])),
        oldest_side_rows=_decode_side_rows(stored["oldest_side_rows"]) if "oldest_side_rows" in stored else None,
        rejects_run=stored.get("rejects_run", 0),
    )


def _encode_side_rows(rows: SideRows) -> Stored:
    place = {"kind": rows.kind.value, "run": rows.run, "directory": rows.directory, "made_at": rows.made_at}
    return {**place, **_unless_empty(dates=_encode_ranges(as_ranges(rows.dates)))}


def _decode_side_rows(stored: Stored) -> SideRows:
    dates = frozenset(_decode_dates(stored.get("dates", [])))
    return SideRows(Kind(stored["kind"]), stored["run"], stored["directory"], stored["made_at"], dates)


def _encode_account(account: Account) -> Stored:
    return _unless_empty(
        notes=list(account.notes), source=account.source, plan=account.plan, seconds=account.seconds, held=account.held
    )


def _decode_account(stored: Stored) -> Account:
    return Account(
        notes=tuple(stored.get("notes", [])),
        source=stored.get("source", ""),
        plan=stored.get("plan", ""),
        seconds=stored.get("seconds"),
        held=stored.get("held", 0),
    )


def _encode_erasure(erasure: Erasure | None) -> Stored | None:
    return {"name": erasure.name, "salt": erasure.salt, "until": _encode_date(erasure.until)} if erasure else None


def _decode_erasure(stored: Stored | None) -> Erasure | None:
    return Erasure(stored["name"], stored["salt"], to_date(stored["until"])) if stored else None


def _encode_counts(counts: Sequence[DayCounts]) -> Stored:
    return {
        day.date.isoformat(): [day.inserted, day.updated, day.deleted, day.unchanged, day.duplicates] for day in counts
    }


def _decode_counts(stored: Stored) -> list[DayCounts]:
    return [
        DayCounts(to_date(date), inserted, updated, deleted, unchanged, duplicates)
        for date, (inserted, updated, deleted, unchanged, duplicates, *_) in stored.items()
    ]


def _encode_partitions(partitions: Mapping[str, Partition]) -> Stored:
    stored = {}
    for label, partition in partitions.items():
        optional = {
            "location": partition.location,
            "files": partition.files,
            "staged": partition.staged,
            "replaced": partition.replaced,
            "fingerprints": partition.fingerprints,
        }
        stored[label] = {"rows": partition.rows, **_unless_empty(**optional)}
    return stored


def _decode_partitions(stored: Stored) -> dict[str, Partition]:
    return {
        label: Partition(
            rows=values["rows"],
            location=values.get("location", ""),
            files=values.get("files", ""),
            staged=values.get("staged", ""),
            replaced=values.get("replaced", ""),
            fingerprints=values.get("fingerprints", ""),
        )
        for label, values in stored.items()
    }


def _encode_days(days: Mapping[dt.date, Day]) -> list[Stored]:
    """Encodes dates that are alike together, as ranges, so that a backfill of years stays short."""
    alike = defaultdict(list)
    for date, day in days.items():
        alike[day].append(date)
    return [
        {
            "dates": _encode_ranges(as_ranges(dates)),
            "columns": sorted(day.columns),
            "partial": day.partial,
            **_unless_empty(zone=day.zone, position=day.position),
            **_unless_empty(source=day.receipt.source, parts=sorted(day.receipt.parts), absent=day.receipt.is_absent),
            **_unless_empty(files=day.receipt.files, unfinished=day.receipt.is_unfinished, bad_rows=day.bad_rows),
            **_unless_empty(updated_at=day.timing.column, times=day.timing.times, first_holds=day.timing.first_holds),
        }
        for day, dates in alike.items()
    ]


def _decode_days(stored: Sequence[Stored]) -> dict[dt.date, Day]:
    days: dict[dt.date, Day] = {}
    for group in stored:
        receipt = Receipt(
            source=group.get("source", ""),
            parts=frozenset(group.get("parts", [])),
            is_absent=group.get("absent", False),
            files=group.get("files", ""),
            is_unfinished=group.get("unfinished", False),
        )
        day = Day(
            columns=frozenset(group["columns"]),
            partial=group["partial"],
            zone=group.get("zone", ""),
            position=group.get("position", ""),
            receipt=receipt,
            bad_rows=group.get("bad_rows", 0),
            timing=Timing(group.get("updated_at", ""), tuple(group.get("times", [])), group.get("first_holds", False)),
        )
        days.update(dict.fromkeys(_decode_dates(group["dates"]), day))
    return days


def _encode_ranges(ranges: Iterable[DateRange]) -> list[list[str | None]]:
    return [[_encode_date(span.first), _encode_date(span.last)] for span in ranges]


def _decode_ranges(stored: Iterable[Sequence[str]]) -> tuple[DateRange, ...]:
    return tuple(DateRange(to_date(first), _decode_date(last)) for first, last, *_ in stored)


def _encode_batches(batches: Mapping[dt.date, Batch]) -> list[Stored]:
    """Encodes batches.

    With a thousand shards in mind, each names tables and fields only if the one before has others.
    """
    stored: list[Stored] = []
    previous = Batch()
    for date, batch in sorted(batches.items()):
        stored.append(
            {
                "landed": _encode_date(date),
                "events": batch.events,
                "days": _encode_ranges(batch.days),
                "digest": batch.digest,
                "late_digest": batch.late_digest,
                **({"tables": batch.tables} if batch.tables != previous.tables else {}),
                **({"fields": batch.fields} if batch.fields != previous.fields else {}),
                **_unless_empty(spans_keys=batch.spans_keys, handed_in=batch.is_handed_in),
                **_unless_empty(reads_until=batch.reads_until, sharded=batch.is_sharded, bad_rows=batch.bad_rows),
                **_unless_empty(extents=[[_encode_date(day), *rest] for day, *rest in batch.extents]),
            }
        )
        previous = batch
    return stored


def _decode_batches(stored: Sequence[Stored]) -> dict[dt.date, Batch]:
    batches, tables, fields = {}, (), ()
    for batch in stored:
        tables, fields = batch.get("tables", tables), batch.get("fields", fields)
        batches[to_date(batch["landed"])] = Batch(
            events=batch["events"],
            days=_decode_ranges(batch["days"]),
            digest=batch["digest"],
            late_digest=batch["late_digest"],
            spans_keys=batch.get("spans_keys", False),
            tables=(batch["table"].lower(),) if "table" in batch else tuple(tables),  # format 1 has one
            fields=tuple(fields),
            is_handed_in=batch.get("handed_in", False),
            extents=tuple(Extent(to_date(day), *rest[:5]) for day, *rest in batch.get("extents", [])),
            reads_until=batch.get("reads_until", 0),
            is_sharded=batch.get("sharded", False),
            bad_rows=batch.get("bad_rows", 0),
        )
    return batches

"""A statement of the simulated database, as each capture tool writes it. Each function gives a list of records."""

import base64
import datetime as dt
import json
import re
from decimal import Decimal

PLACEHOLDER = "__debezium_unavailable_value"
LOGICAL_TYPES = {
    "balance": {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
    "born": {"type": "int32", "name": "io.debezium.time.Date"},
}


def as_json(record):
    """A decimal becomes a number with all its digits."""
    written = json.dumps(record, default=lambda value: f"<{value}>" if isinstance(value, Decimal) else str(value))
    return re.sub(r'"<([-\d.]+)>"', r"\1", written)


def decimal_bytes(unscaled):
    length = (unscaled + (unscaled < 0)).bit_length() // 8 + 1
    return base64.b64encode(unscaled.to_bytes(length, "big", signed=True)).decode()


def with_schema(record, types):
    columns = [{"field": name, **declared} for name, declared in types.items()]
    images = [{"type": "struct", "field": image, "fields": columns} for image in ("before", "after")]
    return {"schema": {"type": "struct", "fields": images}, "payload": record}


def debezium(statement, draw):
    """As from PostgreSQL: `bio` is a large value, and a changed key is a delete and an insert."""

    def encoded(row):
        balance, born = row["balance"], row["born"]
        balance = None if balance is None else decimal_bytes(int(balance * 100))
        return {**row, "balance": balance, "born": born and (born - dt.date(1970, 1, 1)).days}

    def record(op, nth, before=None, after=None):
        source = {"db": "shop", "schema": "public", "table": "account", "ts_ms": statement.time * 1000}
        source["lsn"] = 9_900 + statement.number * 10 + nth  # it gains a digit
        body = {"before": before, "after": after, "source": source, "op": op, "ts_ms": draw.randrange(10**12)}
        return with_schema(body, LOGICAL_TYPES) if draw.random() < 0.5 else body

    records = [record("t", 0)] if statement.kind == "truncate" else []
    for nth, (before, after) in enumerate(statement.rows):
        stays = before and after and before["id"] == after["id"]
        if before and not stays:
            records += [record("d", nth, before={"id": before["id"]}), None]
        if after:
            unchanged = {"bio": PLACEHOLDER} if before and before["bio"] == after["bio"] else {}
            records.append(record("u" if stays else "c", nth, after={**encoded(after), **unchanged}))
    return records


def canal(statement, draw):
    def as_text(row):
        return {name: None if value is None else str(value) for name, value in row.items()}

    record = {"database": "shop", "table": "account", "type": statement.kind.upper(), "es": statement.time * 1000}
    record.update(id=statement.number, ts=statement.time * 1000 + 90, isDdl=statement.kind == "truncate")
    record["data"] = [as_text(after or before) for before, after in statement.rows] or None
    record["old"] = [as_text(_former(*row)) for row in statement.rows] if statement.kind == "update" else None
    other = {**record, "table": "orders", "type": "DELETE", "data": [{"id": str(draw.randrange(7))}], "old": None}
    return [record, other]


def maxwell(statement, draw):
    """Some updates have a minimal row image."""
    records = []
    for nth, (before, after) in enumerate(statement.rows):
        record = {"database": "shop", "table": "account", "type": statement.kind, "ts": statement.time}
        record.update({"commit": True} if nth == len(statement.rows) - 1 else {"xoffset": nth})
        record.update(xid=90 + statement.number, data=after or before)
        if before and after:
            record["old"] = _former(before, after)
            if draw.random() < 0.5:
                record["data"] = {name: after[name] for name in {"id": None, **record["old"]}}
        records.append(record)
    return records


def flat(statement, draw):
    """`bio` is left out where it has not changed. The time is text with an offset."""
    offset = dt.timezone(dt.timedelta(hours=draw.choice([-8, 0, 9])))
    at, events = dt.datetime.fromtimestamp(statement.time, offset).isoformat(), []
    if statement.kind == "truncate":
        events.append({"op": "T"})
    for before, after in statement.rows:
        stays = before and after and before["id"] == after["id"]
        if before and not stays:
            events.append({"op": "D", "id": before["id"]})
        if after:
            events.append(
                {**after, "op": "U", "bio": None if stays and before["bio"] == after["bio"] else after["bio"]}
            )
    nulls = dict.fromkeys(["id", "name", "balance", "born", "bio"])
    return [{**nulls, **event, "at": at, "seq": statement.number * 10 + n} for n, event in enumerate(events)]


def _former(before, after):
    return {name: value for name, value in before.items() if after[name] != value}

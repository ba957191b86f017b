"""Single records of the capture tools, about shop.account at noon on 1 January 2024 in Shanghai."""

NOON = 1_704_081_600


def debezium(after=None, op="c", before=None, **source):
    source = {"db": "shop", "table": "account", "ts_ms": NOON * 1000, "file": "bin.01", "pos": 4, **source}
    return {"before": before, "after": after, "op": op, "source": source}


def maxwell(data, kind="insert", **more):
    return {"database": "shop", "table": "account", "type": kind, "ts": NOON, "data": data, **more}


def canal(data, kind="INSERT", **more):
    return {"database": "shop", "table": "account", "type": kind, "es": NOON * 1000, "id": 1, "data": data, **more}

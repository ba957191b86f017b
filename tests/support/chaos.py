"""A table under fire, with the model of the runs that committed."""

import copy
import datetime as dt
import json
import random

from tests.support import model
from tests.support.scenario import apply_to_model, apply_to_table, assert_equals_model
from zipper_spark.spark import sql

SCHEMA = [("id", "int"), ("status", "string")]
OPERATIONS = ["daily", "correction", "backfill", "rollback"]


class Chaos:
    def __init__(self, table, seed=0, shape=None):
        self.shape, self.expired_before = shape, ""
        self.table, self.random, self.reference, self.runs = table, random.Random(seed), model.Table(["id"]), 0
        self.run({"op": "backfill", "days": {f"2024-01-0{day}": self.rows() for day in range(1, 6)}})

    def rows(self):
        """Key 0 always changes, so that every run has something to write."""
        others = [[key, self.random.choice("aab")] for key in range(1, 5) if self.random.random() < 0.8]
        return [[0, str(self.random.random())], *others]

    def day(self, offset):
        return str(dt.date.fromisoformat(max(self.reference.days)) + dt.timedelta(days=offset))

    def draw(self, operation):
        if operation == "backfill":
            return {"op": "backfill", "days": {self.day(offset): self.rows() for offset in (-2, 0, 1)}}
        if operation == "rollback":
            return {"op": "rollback", "date": self.day(0)}
        return {"op": "load", "date": self.day(1 if operation == "daily" else -2), "rows": self.rows()}

    def apply(self, step):
        if step["op"] == "expire":
            return self.table.expire(step["date"])
        return apply_to_table(self.table, step, SCHEMA)

    def committed(self, step):
        if step["op"] == "expire":
            self.expired_before = step["date"]
        else:
            apply_to_model(self.reference, step, SCHEMA)
        self.runs += 1

    def run(self, step):
        result = self.apply(step)
        self.committed(step)
        assert result.seq == self.runs
        return result

    def command_line(self, step, path):
        days = step.get("days") or {step["date"]: step.get("rows", [[0, ""]])}
        values = ", ".join(f"({key}, {sql.text(v)}, '{day}')" for day, rows in days.items() for key, v in rows)
        source = {"query": f"VALUES {values} AS t(id, status, dt)", "date_column": "dt", "date_format": "yyyy-MM-dd"}
        config = self.table.config
        path.write_text(json.dumps({"table": config.table, "format": config.format, "keys": ["id"], "source": source}))
        if step["op"] == "backfill":
            return ["backfill", str(path), "--from", min(days), "--to", max(days), "--json"]
        return ["run" if step["op"] == "load" else "rollback", str(path), "--date", step["date"], "--json"]

    def recover_from(self, step, open_rows_stay=True):
        """After `step` was stopped somewhere: look as a reader would, run again, and compare. Returns the status."""
        status, after = self.table.status(), copy.deepcopy(self.reference)
        apply_to_model(after, step, SCHEMA)
        if open_rows_stay:
            seen = sorted(map(list, self.table.current().collect()))
            assert seen in [sorted(v[:2] for v in m.history() if v[-1] is None) for m in (self.reference, after)]
        if (status.unfinished_run or status.recent_runs[-1]["seq"]) > self.runs:
            self.committed(step)
        same_date = step.get("date") or max(step["days"])
        self.run({"op": "load", "date": self.random.choice([same_date, self.day(1)]), "rows": self.rows()})
        self.assert_equal()
        return status

    def assert_equal(self):
        assert_equals_model(self.table, self.reference, self.shape, expired_before=self.expired_before)

    def assert_settled(self):
        self.assert_equal()
        assert [run.seq for run in self.table.runs().collect()] == list(range(1, self.runs + 1))
        status = self.table.status()
        assert (status.unfinished_run, status.loaded_days) == (None, len(self.reference.days))
        assert self.table.verify() == []


class Killed(BaseException):
    """No handler in the product catches it, so it stops a run as a kill would."""


def stop(monkeypatch, owner, method, when):
    original = getattr(owner, method)

    def stopping(*arguments, **options):
        if when == "after":
            original(*arguments, **options)
        raise Killed

    monkeypatch.setattr(owner, method, stopping)

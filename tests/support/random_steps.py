"""Drawing random steps, and running on the model and on a table those that conformance cases do not have."""

from dataclasses import replace
from operator import ne

from tests.support import model, scenario
from tests.support.frames import frame
from zipper_spark import ZipperTable
from zipper_spark.model.dates import ISO, days_between, to_date
from zipper_spark.model.table_config import ChangesConfig, SourceConfig

DATES = ["2024-02-26", "2024-02-28", "2024-02-29", "2024-03-01", "2024-03-02", "2024-03-05", "2024-03-06"]
NARROW = [("id", "int"), ("status", "string"), ("note", "string")]
KEYS_PER_CASE, BALLAST_PER_CASE = 4, 12
# Before all dates, on loaded ones and between them, at their edges, and after all.
ROW_TIMES = [
    *("2023-12-31 08:00:00", "2024-02-26 23:00:00", "2024-02-27 17:30:00", "2024-02-28 00:00:00", None),
    *("2024-02-29 09:00:00", "2024-02-29 23:59:59", "2024-03-01 11:00:00", "2024-03-01 12:30:00"),
    *("2024-03-02 06:00:00", "2024-03-04 09:00:00", "2024-03-05 14:00:00", "2024-03-07 01:00:00"),
]
SNAPSHOT_TIMES = ["07:00:00", "11:00:00", "15:00:00", "22:00:00"]
RULES = {"rules": {"no z": {"check": "status != 'z'", "else": "hold"}}, "max_held": 1}


class History:
    """The model, and what a sequence must remember beside it. Its cases share the steps, and have their own keys."""

    def __init__(self, draw, options, cases, has_ballast, has_ledger, has_rules, has_times_of_day=False):
        self.draw, self.has_times_of_day = draw, has_times_of_day
        # Adoption keeps the starts as they are, whatever is loaded around them later.
        self.has_ledger = has_ledger and not (has_times_of_day or "updated_at" in options)
        self.statuses = ["a", "a", "b", None, *["z"] * has_rules]
        self.model, self.adopted = model.Table(["id"], holds=lambda row: row["status"] == "z", **options), set()
        self.adoption = set()  # the dates that the ledger began with, if it was lost
        self.unpromised = []  # once a date has been replaced, the promise no longer covers the untracked columns
        keys = [None, *range(1, cases * KEYS_PER_CASE)]
        self.cases = [keys[first : first + KEYS_PER_CASE] for first in range(0, len(keys), KEYS_PER_CASE)]
        # With these, few rows change, so a day is a patch.
        self.ballast = [[-key, "still", None, None] for key in range(1, 1 + cases * BALLAST_PER_CASE * has_ballast)]

    def first_steps(self):
        """Two days in a row, to which every plan applies. With times of day, the second has two snapshots."""
        steps = [{"op": "load", "date": date} for date in DATES[1:3]]
        if self.has_times_of_day:
            steps[1:] = [{"op": "load_at", "date": DATES[2], "at": at} for at in SNAPSHOT_TIMES[:2]]
        return [({**step, "force": True, "rows": self.snapshot(NARROW, is_sound=True)}, NARROW) for step in steps]

    def draw_step(self):
        draw, days = self.draw, self.model.days
        is_wide = draw.random() < (0.75 if len(self.model.columns) > len(NARROW) else 0.12)
        schema = [*NARROW, ("tier", "int")] if is_wide else NARROW
        weights = {"load": 7, "backfill": 4, "load_changes": 3, "replay": 2}
        if days:
            weights.update(run_log=2, replay_log=3, rollback=1.5, forget=1.5, lose_ledger=2.5 * self.has_ledger)
        weights.update(undo=5 * bool(self.model.runs))
        if self.has_times_of_day:  # at `grain: event`, a log needs event times
            weights.update(load_at=8, load_changes=0, replay=0, run_log=0, replay_log=0)
        op, last = draw.choices(list(weights), list(weights.values()))[0], max(days, default="")
        ahead = [day for day in DATES if day > last][:3]
        if ahead and draw.random() < (0.8 if op == "load_changes" else 0.5):
            date = draw.choice(ahead[:2])
        else:
            date = draw.choice(DATES)
        step = {"op": op, "date": date, "force": draw.random() < 0.2}
        if op == "load":
            step["rows"] = self.snapshot(schema)
        elif op == "load_at":
            goes_on = last and draw.random() < (0.5 if days[last].at else 0.15)
            step["date"] = last if goes_on else ahead[0] if ahead and draw.random() < 0.9 else date
            latest = days[last].at if step["date"] == last and draw.random() < 0.9 else ""
            step.update(at=draw.choice([at for at in SNAPSHOT_TIMES if at >= latest][:2]), rows=self.snapshot(schema))
        elif op == "backfill":
            dates = ahead if len(ahead) > 1 and draw.random() < 0.4 else draw.sample(DATES, draw.randint(2, 4))
            step["days"] = {day: self.snapshot(schema) for day in dates}
        elif op == "load_changes":
            step["rows"] = self._events(schema, 0)
        elif op in ("replay", "replay_log"):
            dates = [day for day in DATES if date <= day <= max(last, date)] + ahead[: draw.randrange(3)]
            step["days"] = {day: self._events(schema, op == "replay_log") for day in sorted(set(dates))}
        elif op == "run_log":  # only the last of these dates is asked for
            step.update(days={day: self._events(schema, 1) for day in ahead or [last]}, force=False)
        elif op == "forget":
            step["key"] = draw.choice(draw.choice(self.cases))
        elif op == "undo":
            step["run"] = draw.choice([len(self.model.runs), draw.randint(1, len(self.model.runs))])
        elif op == "lose_ledger":
            step["dates"] = sorted(days)
        return step, schema

    def apply(self, step, schema):
        before = sorted(self.model.days.items())
        self._apply(step, schema)
        origins = ({date: day.run for date, day in days} for days in (before, self.model.days.items()))
        if step["op"] in ("forget", "lose_ledger") or ne(*origins):
            self.model.commit("adopt" if step["op"] == "lose_ledger" else step["op"])
        self.adopted = {date for date in self.adoption if model.origin(self.model.days, date) == 1}
        if sorted(self.model.days.items())[: len(before)] != before:
            self.unpromised = [*self.model.ignore, *self.model.overwrite]

    def _apply(self, step, schema):
        reference, before = self.model, dict(self.model.days)
        if step["op"] == "forget":
            reference.forget(model.canon([step["key"]]))
            return
        if step["op"] == "lose_ledger":
            columns = frozenset(reference.columns)
            reference.days = {date: model.Day(day.state, columns, run=1) for date, day in before.items()}
            self.adoption, reference.erased, reference.runs = set(before), frozenset(), []
            return
        if step["op"] == "undo":
            reference.undo(step["run"])
        elif step["op"] == "load_at":
            reference.load_at(step["date"], step["at"], schema, step["rows"], step["force"])
        elif step["op"] == "replay":
            self._replay(step["days"], schema, step["force"], may_end_at_a_snapshot=False)
        elif step["op"] in ("run_log", "replay_log"):
            snapshots = {date for date, day in before.items() if not day.partial} - self.adopted
            batches = {date: rows for date, rows in step["days"].items() if step["force"] or date not in snapshots}
            self._replay(batches, schema, step["force"], may_end_at_a_snapshot=True)
        else:
            scenario.apply_to_model(reference, step, schema)

    def _replay(self, batches, schema, force, may_end_at_a_snapshot):
        trial = replace(self.model, days=dict(self.model.days))
        for date in sorted(batches):
            later = {other: trial.days.pop(other) for other in sorted(trial.days) if other > date}
            following = next((day for other, day in later.items() if other not in batches), None)
            if following and (following.partial or not may_end_at_a_snapshot):
                raise model.OutOfOrderError(date)
            trial.load_changes(date, schema, batches[date], force)
            trial.days.update(later)
        self.model.columns, self.model.days = trial.columns, trial.with_held_keys(trial.days)

    def _row(self, key, schema):
        choose = self.draw.choice
        notes = ["x", "x", "y"]
        if self.model.updated_at:
            notes = [ROW_TIMES[((key or 0) + step) % len(ROW_TIMES)] for step in (0, 0, 0, 1, 3)]
        return [key, choose(self.statuses), choose(notes), choose([None, None, 7])][: len(schema)]

    def snapshot(self, schema, is_sound=False):
        draw = self.draw
        share = 0.8 if is_sound or draw.random() < 0.93 else 0.1
        rows = [self._row(key, schema) for keys in self.cases for key in keys if draw.random() < share]
        if rows and not is_sound and draw.random() < 0.15:
            rows.append(draw.choice([rows[0], rows[-1], self._row(1, schema)]))
        return rows + [row[: len(schema)] for row in self.ballast]

    def _events(self, schema, at_least):
        draw = self.draw
        keys = [draw.choice(case) for case in self.cases for _ in range(draw.randint(at_least, 4))]
        events = [[*self._row(key, schema), draw.choice("IUD")] for key in keys]
        if self.ballast and draw.random() < 0.5:
            events.append([*self.ballast[0][: len(schema)], "U"])  # changes nothing
        events = [[*event, seq] for event, seq in zip(events, draw.sample(range(len(events)), len(events)))]
        if events and draw.random() < 0.08:  # a rival of the same key and position
            events.append([*self._row(events[0][0], schema), "U", events[0][-1]])
        return events


def apply_to_table(table, step, schema):
    spark = table.spark
    if step["op"] == "forget":
        return table.forget([{"id": step["key"]}])
    if step["op"] == "undo":
        return table.undo(step["run"])
    if step["op"] == "load_at":
        return table.load(frame(spark, step["rows"], schema), step["date"], step["force"], at=step["at"])
    if step["op"] == "lose_ledger":
        spark.sql(f"DROP TABLE {table.config.ledger}")
        return table.adopt(step["dates"][-1], step["dates"])
    drawn = ChangesConfig(positions="per_batch")
    if step["op"] in ("load_changes", "replay"):
        table = ZipperTable(spark, replace(table.config, changes=drawn))
    if step["op"] not in ("run_log", "replay_log"):
        return scenario.apply_to_table(table, step, schema)
    rows = [[*row, day] for day, rows in step["days"].items() for row in rows]
    frame(spark, rows, [*schema, *scenario.EVENT_COLUMNS, ("dt", "string")]).createOrReplaceTempView("drawn_log")
    source = SourceConfig(table="drawn_log", date_column="dt", date_format=ISO)
    fed = ZipperTable(spark, replace(table.config, source=source, changes=drawn))
    first, last = min(step["days"]), max(step["days"])
    quiet = [day for day in days_between(to_date(DATES[0]), to_date(last)) if str(day) not in step["days"]]
    if step["op"] == "run_log":
        return fed.run(last, skip=quiet)
    return fed.run_backfill(first, last, skip=quiet, force=step["force"])

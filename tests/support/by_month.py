"""Another partitioning, for the tests alone. It shows that no other code takes a partition for an end date."""

import calendar

from zipper_spark.model.date_column import DateColumn
from zipper_spark.model.partitioning import Partitioning


class ByMonth(Partitioning):
    """A version lies in the partition that is named after the last day of the month in which it ends."""

    def label(self, until):
        end = self.validity.end_of(until)
        return self.column.write(end.replace(day=calendar.monthrange(end.year, end.month)[1]))

    def value_sql(self, until):
        return self.column.encode(f"string(last_day(date({self.validity.end_sql(until)})))")

    def is_replaced_on(self, day):
        return f"{super().is_replaced_on(day)} AND {self.validity.until_sql()} = '{day}'"

    def holds_on(self, day):
        return f"{super().holds_on(day)} AND {self.validity.until_sql()} > '{day}'"


def partition_by_month(monkeypatch):
    by_month = property(lambda config: ByMonth(config.validity, DateColumn("end_month")))
    monkeypatch.setattr("zipper_spark.model.table_config.TableConfig.partitioning", by_month)

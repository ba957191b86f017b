"""Each night, load the day that has just ended: one task for each configuration. Clearing a task corrects its day.

Needs Airflow 3.2 or later, apache-airflow-providers-apache-spark, and a Spark connection named spark_default.
"""

import os
import re
from datetime import timedelta
from pathlib import Path

import pendulum
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG, CronDataIntervalTimetable
from airflow.sdk.exceptions import AirflowException, AirflowFailException

HOME = os.environ.get("ZIPPER_HOME", "/opt/zipper-spark")
CONFIGS = Path(os.environ.get("ZIPPER_CONFIG", f"{HOME}/conf"))  # a directory, or one file
TIME_ZONE = os.environ.get("ZIPPER_TIME_ZONE", "UTC")  # in which a business day ends
# Never the clock, so that a rerun loads the same day. And not `ds`, which is in UTC.
# A run that is triggered without a date has no interval, and loads the day before it.
START = "data_interval_start | default(dag_run.run_after - macros.timedelta(days=1), true)"
DAY = "{{ (" + START + ").astimezone(dag.timezone) | ds }}"
NO_RETRY = {2: "the configuration is wrong", 3: "the input was refused", 5: "the table has faults"}


class ZipperOperator(SparkSubmitOperator):
    def execute(self, context):
        try:
            super().execute(context)
        except AirflowException as error:
            found = re.search(r"Error code is: (\d+)", str(error))  # the provider gives it in no other way
            if found and int(found[1]) in NO_RETRY:
                raise AirflowFailException(f"A retry cannot help: {NO_RETRY[int(found[1])]}.") from error
            raise


def configurations():
    if CONFIGS.is_file():
        return [CONFIGS]
    files = sorted(path for path in CONFIGS.iterdir() if path.suffix.lower() in (".yaml", ".yml"))
    return [path for path in files if not path.name.startswith(("_", "."))]


with DAG(
    "zipper_daily",
    # A run covers the day before it. With a plain cron string, Airflow 3 would give the day that has just begun.
    schedule=CronDataIntervalTimetable("30 2 * * *", timezone=TIME_ZONE),
    start_date=pendulum.datetime(2024, 1, 1, tz=TIME_ZONE),
    catchup=False,  # --catch-up loads missed nights instead, in one commit
    max_active_runs=1,  # rivals are safe, but one of two has to retry
):
    for config in configurations():
        ZipperOperator(
            task_id=re.sub(r"[^\w.-]", "_", config.stem),
            application=f"{HOME}/jobs/zipper_job.py",
            py_files=f"{HOME}/dist/zipper_spark.zip",
            deploy_mode="client",  # cluster mode would lose the exit code
            application_args=["run", str(config), "--date", DAY, "--catch-up"],
            retries=18,  # exit code 7 says that the input has not arrived, so wait three hours for it
            retry_delay=timedelta(minutes=10),
        )

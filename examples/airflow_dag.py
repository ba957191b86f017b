"""Load each day into the zipper tables. Clearing an old run in Airflow corrects that day.

Needs apache-airflow-providers-apache-spark, and a Spark connection named spark_default.
"""

import os
from datetime import datetime, timedelta

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG

HOME = os.environ.get("ZIPPER_HOME", "/opt/zipper-spark")
CONFIG = os.environ.get("ZIPPER_CONFIG", f"{HOME}/conf/customer_history.yaml")

with DAG(
    "zipper_daily",
    schedule="@daily",
    start_date=datetime(2024, 1, 1),
    catchup=False,
    max_active_runs=1,  # rivals are safe, but one of two has to retry
):
    SparkSubmitOperator(
        task_id="load",
        application=f"{HOME}/jobs/zipper_job.py",
        py_files=f"{HOME}/dist/zipper_spark.zip",
        files=CONFIG,
        # The logical date, never the clock: a rerun then loads the same day.
        application_args=["run", os.path.basename(CONFIG), "--date", "{{ ds }}"],
        retries=2,
        retry_delay=timedelta(minutes=5),
    )

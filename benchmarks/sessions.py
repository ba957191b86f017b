"""The Spark sessions that the comparisons run in. Most share one."""

import os

import pyspark

from zipper_spark import local_session
from zipper_spark.spark.extensions import jars_of

SETTINGS = {"spark.driver.memory": "4g", "spark.hadoop.hive.exec.dynamic.partition.mode": "nonstrict"}
COMET = "org.apache.datafusion:comet-spark-spark4.1_2.13:1.2.0"


def shared(warehouse):
    return local_session(warehouse, True, SETTINGS)


def with_iceberg(warehouse):
    return local_session(warehouse, False, SETTINGS, iceberg=True)


def on_a_cluster(warehouse):
    """Spark's standalone master and two workers, which start an executor each as a process of its own."""
    os.environ.update(SPARK_HOME=pyspark.__path__[0], SPARK_SCALA_VERSION="2.13")
    cluster = {
        "spark.master": "local-cluster[2,1,2048]",
        "spark.master.rest.enabled": "false",
        "spark.executor.memory": "2g",
        "spark.driver.memory": "1g",
        "spark.sql.shuffle.partitions": "200",  # Spark's default, which local mode lowers
    }
    return local_session(warehouse, False, {**SETTINGS, **cluster})


def with_comet(warehouse):
    return local_session(warehouse, False, {**SETTINGS, **comet_settings()})


def comet_settings():
    return {
        "spark.driver.extraClassPath": os.pathsep.join(jars_of(COMET)),
        "spark.plugins": "org.apache.spark.CometPlugin",
        "spark.shuffle.manager": "org.apache.spark.sql.comet.execution.shuffle.CometShuffleManager",
        "spark.memory.offHeap.enabled": "true",
        "spark.memory.offHeap.size": "4g",
    }


OWN_SESSIONS = {"iceberg": with_iceberg, "cluster": on_a_cluster, "comet": with_comet}

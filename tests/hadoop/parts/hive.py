"""Hive 3.1 and 4.0: their metastores, and the engine of 3.1. They run on Java 8."""

import contextlib
import threading

from py4j.protocol import Py4JError

from tests.hadoop.parts.downloads import class_path, jars, java_home
from tests.hadoop.parts.java import QUICK_DERBY, QUICK_START, java_process, write_site
from tests.support.processes import call, free_port, server

_UNNEEDED = [
    *("jdk.tools:*", "org.pentaho:*", "org.apache.hbase:*", "org.apache.hive:hive-llap-server", "co.cask.tephra:*"),
    *("org.apache.spark:*", "org.apache.tez:*", "org.springframework:spring-jcl"),
    *("org.apache.hadoop:*", "org.apache.logging.log4j:*", "org.slf4j:*", "log4j:*"),  # `_hadoop` has them
]
_COMMONS = ["commons-logging:commons-logging:1.2", "commons-collections:commons-collections:3.2.2"]
STRICT = {"metastore.strict.managed.tables": "true", "metastore.create.as.acid": "true"}


def _hive_3():
    modules = ("exec", "metastore", "serde", "common", "cli")
    return jars(*(f"org.apache.hive:hive-{name}:3.1.3" for name in modules), *_COMMONS, without=_UNNEEDED)


def _hive_4():
    modules = ("standalone-metastore-server", "exec", "metastore", "serde", "common")
    pinned = [*_COMMONS, "org.antlr:antlr-runtime:3.5.2"]
    return jars(*(f"org.apache.hive:hive-{name}:4.0.1" for name in modules), *pinned, without=_UNNEEDED)


def _hadoop():
    """The client that Hive's own processes use, with S3A and logging."""
    return jars(
        *(f"org.apache.hadoop:hadoop-{name}:3.3.6" for name in ("client-api", "client-runtime", "aws")),
        *(f"com.amazonaws:aws-java-sdk-{name}:1.12.367" for name in ("s3", "core", "dynamodb", "sts", "kms")),
        *(f"org.apache.logging.log4j:log4j-{name}:2.18.0" for name in ("api", "core", "slf4j-impl", "1.2-api")),
        "org.slf4j:slf4j-api:1.7.30",
        "org.apache.httpcomponents:httpclient:4.5.13",
        "org.apache.httpcomponents:httpcore:4.4.13",
    )


def _metastore_settings(folder):
    """Hive's JARs have no schema scripts, so DataNucleus makes the tables."""
    return {
        "javax.jdo.option.ConnectionURL": f"jdbc:derby:{folder}/db;create=true",
        "metastore.schema.verification": "false",
        "datanucleus.schema.autoCreateAll": "true",
        "metastore.task.threads.always": "org.apache.hadoop.hive.metastore.events.EventCleanerTask",
        "metastore.hmshandler.retry.interval": "10ms",
    }


@contextlib.contextmanager
def metastore_3(folder, file_system, warehouse, more=()):
    """Gives Spark's settings for it."""
    port = free_port()
    write_site(folder / "core-site.xml", file_system)
    own = {**_metastore_settings(folder), "metastore.warehouse.dir": warehouse, **dict(more)}
    write_site(folder / "metastore-site.xml", own)
    with java_process(folder, class_path(_hadoop(), _hive_3()), *QUICK_DERBY, java=java_home(8) / "bin/java") as java:
        hive, thrift = java.org.apache.hadoop.hive.metastore, java.org.apache.thrift
        conf = hive.conf.MetastoreConf.newMetastoreConf()
        handler = hive.RetryingHMSHandler.getProxy(conf, hive.HiveMetaStore.HMSHandler("test", conf, False), False)
        socket = thrift.transport.TServerSocket(java.java.net.InetSocketAddress("127.0.0.1", port))
        arguments = thrift.server.TThreadPoolServer.Args(socket)
        arguments.processor(hive.TSetIpAddressProcessor(handler))
        threading.Thread(target=_serve, args=[thrift.server.TThreadPoolServer(arguments)], daemon=True).start()
        yield {"spark.hadoop.hive.metastore.uris": f"thrift://127.0.0.1:{port}", "spark.sql.warehouse.dir": warehouse}


def _serve(thrift_server):
    with contextlib.suppress(Py4JError):  # it ends when its JVM is killed
        thrift_server.serve()


@contextlib.contextmanager
def metastore_4(folder, file_system, warehouse):
    """Gives Spark's settings for it. Spark's built-in client cannot talk to 4.0.1, so they name Hive's own."""
    port = free_port()
    write_site(folder / "core-site.xml", file_system)
    own = {
        "metastore.thrift.bind.host": "127.0.0.1",
        "metastore.warehouse.dir": f"{warehouse}/managed",
        "metastore.warehouse.external.dir": f"{warehouse}/external",
        "metastore.event.db.notification.api.auth": "false",
        "metastore.housekeeping.threads.on": "false",
    }
    write_site(folder / "metastore-site.xml", {**_metastore_settings(folder), **own})
    classes = class_path(_hadoop(), _hive_4(), jars("org.apache.hadoop:hadoop-hdfs:3.3.6"))
    java = [java_home(8) / "bin/java", *QUICK_START, *QUICK_DERBY, "-cp", f"{folder}:{classes}"]
    with server(*java, "org.apache.hadoop.hive.metastore.HiveMetaStore", "-p", port, port=port, log=folder / "log"):
        yield {
            "spark.hadoop.hive.metastore.uris": f"thrift://127.0.0.1:{port}",
            "spark.sql.warehouse.dir": f"{warehouse}/external",
            "spark.sql.hive.metastore.version": "4.0.1",
            "spark.sql.hive.metastore.jars": "path",
            "spark.sql.hive.metastore.jars.path": f"{_hive_4().as_uri()}/*.jar",
        }


class Engine:
    """Hive 3.1's command line, with MapReduce in its own process."""

    def __init__(self, folder, file_system, metastore_uri):
        self.folder = folder
        write_site(folder / "core-site.xml", {**file_system, "hadoop.tmp.dir": folder / "tmp"})
        settings = {
            "hive.metastore.uris": metastore_uri,
            "hive.execution.engine": "mr",
            "hive.exec.submit.local.task.via.child": "false",
            "hive.auto.convert.join": "false",  # a map join would start bin/hadoop
            "hive.exec.counters.pull.interval": 100,
            "hive.exec.local.scratchdir": folder / "scratch",
            "hive.downloaded.resources.dir": folder / "resources",
            "hive.querylog.location": folder / "queries",
            "hive.async.log.enabled": "false",
            "mapreduce.framework.name": "local",
            "mapreduce.task.io.sort.mb": 10,
        }
        write_site(folder / "hive-site.xml", settings)

    def run(self, *statements):
        """The rows of each statement, as text or None. Starting Hive is slow, so give all statements at once."""
        (self.folder / "script.sql").write_text("".join(f"{s};\nSELECT 'end of rows';\n" for s in statements), "utf-8")
        classes = f"{self.folder}:{class_path(_hadoop(), _hive_3())}"
        java = [java_home(8) / "bin/java", *QUICK_START, "-Dfile.encoding=UTF-8", "-cp", classes]
        printed = call(*java, "org.apache.hadoop.hive.cli.CliDriver", "-S", "-f", "script.sql", cwd=self.folder).stdout
        return [
            [[None if cell == "NULL" else cell for cell in line.split("\t")] for line in rows.splitlines()]
            for rows in printed.split("end of rows\n")[:-1]
        ]

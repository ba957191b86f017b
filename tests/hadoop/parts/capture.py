"""Debezium, Maxwell and Canal, each writing a database's records to a file."""

import contextlib
import time
from pathlib import Path

from tests.hadoop.parts import postgres
from tests.hadoop.parts.downloads import class_path, jars, java_home
from tests.hadoop.parts.java import QUICK_START
from tests.support.processes import call, running

DEBEZIUM, MAXWELL, CANAL = "3.7.1.Final", "1.22.6", "1.1.4"
USER, PASSWORD = "capture", "open-sesame"


def debezium(database, records, name, **settings):
    own = {
        **dict.fromkeys(["slot.name", "publication.name"], name),
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "plugin.name": "pgoutput",
        "database.user": postgres.USER,
        "database.password": postgres.PASSWORD,
        "database.dbname": "postgres",
    }
    return _debezium("postgres", database, records, name, {**own, **settings})


def debezium_on_mysql(database, records):
    _grant(database)
    own = {
        "connector.class": "io.debezium.connector.mysql.MySqlConnector",
        "database.user": USER,
        "database.password": PASSWORD,
        "database.server.id": 77,
        "database.include.list": "shop",
        "schema.history.internal": "io.debezium.relational.history.MemorySchemaHistory",
    }
    return _debezium("mysql", database, records, "shop", own)


def maxwell(database, records):
    needs = class_path(jars(f"com.zendesk:maxwell:{MAXWELL}", without=()))
    _grant(database)
    settings = ["--host=127.0.0.1", f"--port={database.port}", f"--user={USER}", f"--password={PASSWORD}"]
    settings += ["--producer=file", "--bootstrapper=sync"]
    settings += [f"--output_file={records}", "--output_ddl=true", "--output_binlog_position=true"]
    return _capturing(records, *_java_8(), "-cp", needs, "com.zendesk.maxwell.Maxwell", *settings)


def canal(database, records):
    """Without its metrics, whose server would listen on every interface."""
    needs = class_path(
        jars(f"com.alibaba.otter:canal.deployer:{CANAL}", without=["com.alibaba.otter:canal.prometheus"])
    )
    _grant(database)
    call(
        java_home(8) / "bin" / "javac",
        "-cp",
        needs,
        "-d",
        records.parent,
        Path(__file__).with_name("CanalCapture.java"),
    )
    program = ["-cp", f"{records.parent}:{needs}", "CanalCapture", records, database.port, USER, PASSWORD]
    return _capturing(records, *_java_8(), *program)


def _debezium(connector, database, records, name, own):
    parts = ("embedded", f"connector-{connector}")
    needs = jars(*(f"io.debezium:debezium-{part}:{DEBEZIUM}" for part in parts), without=())
    settings = {
        **dict.fromkeys(["name", "topic.prefix"], name),
        "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
        "database.hostname": "127.0.0.1",
        "database.port": database.port,
        "skipped.operations": "none",
        "provide.transaction.metadata": "true",
        "heartbeat.interval.ms": 1000,
        **own,
    }
    program = [Path(__file__).with_name("Capture.java"), records, *(f"{k}={v}" for k, v in settings.items())]
    return _capturing(records, java_home(21) / "bin" / "java", *QUICK_START, "-cp", class_path(needs), *program)


def _grant(database):
    database.run(f"CREATE USER {USER}@localhost IDENTIFIED BY '{PASSWORD}'; GRANT ALL ON *.* TO {USER}@localhost")


def _java_8():
    return [java_home(8) / "bin" / "java", *QUICK_START, "-Dfile.encoding=UTF-8"]


@contextlib.contextmanager
def _capturing(records, *command):
    """Gives a function that waits until the records, or the tool's own log, hold some text."""
    log = records.with_suffix(".log")
    with running(*command, log=log) as process:

        def wait_for(text, file=records):
            deadline = time.monotonic() + 120
            while not (file.exists() and text.encode() in file.read_bytes()):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
                time.sleep(0.2)

        yield wait_for

"""Debezium and Maxwell, each writing a database's records to a file."""

import contextlib
import time
from pathlib import Path

from tests.hadoop.parts import postgres
from tests.hadoop.parts.downloads import class_path, jars, java_home
from tests.hadoop.parts.java import QUICK_START
from tests.support.processes import running

DEBEZIUM, MAXWELL = "3.7.1.Final", "1.22.6"


def debezium(database, records, name, **settings):
    needs = jars(
        *(f"io.debezium:debezium-{part}:{DEBEZIUM}" for part in ("embedded", "connector-postgres")), without=()
    )
    settings = {
        **dict.fromkeys(["name", "topic.prefix", "slot.name", "publication.name"], name),
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
        "plugin.name": "pgoutput",
        "database.hostname": "127.0.0.1",
        "database.port": database.port,
        "database.user": postgres.USER,
        "database.password": postgres.PASSWORD,
        "database.dbname": "postgres",
        "skipped.operations": "none",
        "provide.transaction.metadata": "true",
        "heartbeat.interval.ms": 1000,
        **settings,
    }
    program = [Path(__file__).with_name("Capture.java"), records, *(f"{k}={v}" for k, v in settings.items())]
    return _capturing(records, java_home(21) / "bin" / "java", *QUICK_START, "-cp", class_path(needs), *program)


def maxwell(database, records):
    needs = class_path(jars(f"com.zendesk:maxwell:{MAXWELL}", without=()))
    settings = ["--host=127.0.0.1", f"--port={database.port}", "--user=maxwell", "--password=open-sesame"]
    database.run("GRANT ALL ON *.* TO maxwell@localhost IDENTIFIED BY 'open-sesame'")
    settings += ["--producer=file", "--bootstrapper=sync"]
    settings += [f"--output_file={records}", "--output_ddl=true", "--output_binlog_position=true"]
    java = [java_home(8) / "bin" / "java", *QUICK_START, "-Dfile.encoding=UTF-8"]
    return _capturing(records, *java, "-cp", needs, "com.zendesk.maxwell.Maxwell", *settings)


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

"""Real processes for tests."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

TEST_JVM = (
    "-XX:+UseParallelGC -XX:ReservedCodeCacheSize=512m -Xms2g -Ddelta.log.cacheSize=3 "
    "-Dderby.language.statementCacheSize=1000 -Dderby.system.durability=test "
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)
SHORT_LIVED_JVM = f"{TEST_JVM} -XX:TieredStopAtLevel=1"  # one run does not repay the optimising compiler
ROOT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "zipper-spark-tests"
SETTINGS_VARIABLE = "ZIPPER_TEST_SETTINGS"  # Spark's settings for another metastore and file system, as JSON
_OFFLINE = {"SPARK_LOCAL_IP": "127.0.0.1", "AWS_EC2_METADATA_DISABLED": "true"}
_INHERITED = ("PYSPARK_", "SPARK_", "PYTHONPATH", "VIRTUAL_ENV")


def clean_environment(**more):
    """Without what this process's own Spark session has set."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_INHERITED)}
    return {**kept, **_OFFLINE, **{name: str(value) for name, value in more.items()}}


def call(*command, cwd=None, expect=0, **variables):
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=clean_environment(**variables), capture_output=True, encoding="utf-8"
    )
    assert done.returncode == expect, f"exit {done.returncode}\n{done.stdout[-6000:]}\n{done.stderr[-3000:]}"
    return done


def virtual_environment(folder, *requirements, python=sys.executable):
    """Returns its bin folder."""
    if not (folder / "bin" / "pip").exists():
        call(python, "-m", "venv", folder)
    call(folder / "bin" / "pip", "install", "-q", *requirements)
    return folder / "bin"


def pytest_on(settings, *arguments, pytest=(sys.executable, "-m", "pytest")):
    """Runs some tests in a process whose Spark session has these settings."""
    print(call(*pytest, "-q", *arguments, cwd=ROOT, **{SETTINGS_VARIABLE: json.dumps(settings)}).stdout)


def cached_environment(name, *requirements, **options):
    return virtual_environment(CACHE / name, *requirements, **options)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def kill(process):
    """kill -9, of the process and the JVM that it started."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@contextlib.contextmanager
def refusing_port():
    """A port of ours on which nothing listens, like that of a server that is down."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@contextlib.contextmanager
def running(*command, log, **variables):
    with log.open("w") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=log.parent,
            env=clean_environment(**variables),
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        kill(process)


@contextlib.contextmanager
def server(*command, port, log, **variables):
    with running(*command, log=log, **variables) as process:
        deadline = time.monotonic() + 180
        while not _is_listening(port):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
            time.sleep(0.3)
        yield


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0

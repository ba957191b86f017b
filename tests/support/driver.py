"""A second Spark driver on the tests' Thrift metastore. It runs one command line for each line that it is sent."""

import json
import pkgutil
import subprocess
import sys
from contextlib import nullcontext
from unittest.mock import patch

from tests.support.catalogs import HAS_ICEBERG
from tests.support.processes import ROOT, SHORT_LIVED_JVM, clean_environment, kill
from zipper_spark import local_session
from zipper_spark.cli import main


class Driver:
    def __init__(self, folder, settings, delta, python=sys.executable, **variables):
        self.process = subprocess.Popen(
            [python, "-m", __name__, str(folder), json.dumps(settings), json.dumps(delta)],
            cwd=ROOT,
            env=clean_environment(**variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def run(self, *arguments, expect=0):
        """What a command prints."""
        self.send(list(map(str, arguments)))
        *printed, last = self.read_until("exit ")
        assert int(last.split()[1]) == expect, "".join(printed)
        return "".join(line for line in printed if line != "ready\n")

    def json(self, *arguments, expect=0):
        return json.loads(self.run(*arguments, "--json", expect=expect).splitlines()[-1])

    def history(self, config, *arguments):
        """Each version's values, in the order of key and start."""
        printed = self.run("show", config, "--history", "--output", "json", *arguments)
        return [list(row.values()) for row in json.loads(printed)]

    def send(self, arguments, pause_before=""):
        """At the method `pause_before`, the driver prints "paused" and waits for `resume`."""
        print(json.dumps([arguments, pause_before]), file=self.process.stdin, flush=True)

    def resume(self):
        print(file=self.process.stdin, flush=True)

    def read_until(self, *starts):
        lines = []
        for line in self.process.stdout:
            lines.append(line)
            if line.startswith(starts):
                return lines
        raise AssertionError("".join(lines))

    def report(self):
        """The exit code and the JSON of the last command."""
        *earlier, last = self.read_until("exit ")
        return int(last.split()[1]), json.loads(earlier[-1])

    def kill(self):
        kill(self.process)


def pausing(target):
    original = pkgutil.resolve_name(target)

    def pause_first(*arguments):
        print("paused", flush=True)
        sys.stdin.readline()
        return original(*arguments)

    return patch(target, pause_first)


def serve(folder, settings, delta):
    small = {"spark.driver.defaultJavaOptions": SHORT_LIVED_JVM, "spark.driver.memory": "2g"}
    spark = local_session(folder, delta, {**small, **settings}, iceberg=HAS_ICEBERG)
    spark.sql("SHOW DATABASES").collect()
    print("ready", flush=True)
    with patch("zipper_spark.cli.job.Job.spark", return_value=spark):
        for line in sys.stdin:
            arguments, pause_before = json.loads(line)
            try:
                with pausing(pause_before) if pause_before else nullcontext():
                    main(arguments)
            except SystemExit as done:
                print("exit", done.code, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], json.loads(sys.argv[2]), json.loads(sys.argv[3]))

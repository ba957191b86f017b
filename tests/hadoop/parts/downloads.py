"""Programs from conda-forge and JARs from Maven. Each is fetched once, and kept in the tests' cache."""

import hashlib
import os
import shutil
from functools import cache
from pathlib import Path

import pyspark

from tests.support.processes import CACHE, cached_environment, call

SPARK_JARS = Path(pyspark.__file__).with_name("jars")
HADOOP_VERSION = next(SPARK_JARS.glob("hadoop-client-api-*.jar")).stem.rpartition("-")[2]
_INSTALL = """
import asyncio, os, sys, rattler
records = asyncio.run(rattler.solve(["conda-forge"], [sys.argv[1]], virtual_packages=rattler.VirtualPackage.detect()))
asyncio.run(rattler.install(records, sys.argv[2], show_progress=False))
os._exit(0)  # now and then, rattler's threads crash a Python that is shutting down
"""


@cache
def program(package, parent=CACHE):
    """The folder in which a package, such as openjdk=8, is installed."""
    folder = parent / package.replace("=", "-")
    call(cached_environment("rattler", "py-rattler") / "python", "-c", _INSTALL, package, folder)
    return folder


def java_home(version):
    return program(f"openjdk={version}") / "lib" / "jvm" if version > 8 else program(f"openjdk={version}")


def jars(*artifacts, without=("*:*",)):
    """A folder with these group:artifact:version[:type], and with those of their dependencies that `without` leaves."""
    project = _project(artifacts, without)
    folder = CACHE / "jars" / hashlib.sha256(project.encode()).hexdigest()[:12]
    if not folder.exists():
        draft = folder.with_suffix(f".{os.getpid()}")
        draft.mkdir(parents=True, exist_ok=True)
        (draft / "pom.xml").write_text(project)
        maven = shutil.which("mvn") or program("maven") / "bin" / "mvn"
        goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=."]
        # In ~/.m2, the POMs that come without their JARs would make `spark-submit --packages` fail.
        call(maven, "--quiet", "--batch-mode", f"-Dmaven.repo.local={CACHE}/maven", *goal, cwd=draft)
        draft.rename(folder)
    return folder


def class_path(*folders):
    return os.pathsep.join(str(jar) for folder in folders for jar in sorted(folder.glob("*.jar")))


def _project(artifacts, without):
    def elements(coordinates):
        parts = zip(("groupId", "artifactId", "version", "type"), coordinates.split(":"))
        return "".join(f"<{tag}>{value}</{tag}>" for tag, value in parts)

    exclusions = "".join(f"<exclusion>{elements(unwanted)}</exclusion>" for unwanted in without)
    needs = "".join(f"<dependency>{elements(a)}<exclusions>{exclusions}</exclusions></dependency>" for a in artifacts)
    return (
        f"<project><modelVersion>4.0.0</modelVersion>{elements('tests:tests:1')}"
        f"<dependencies>{needs}</dependencies></project>"
    )

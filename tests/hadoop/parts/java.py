"""A JVM in which a test puts a server together, because the server's own main class would listen on every interface."""

import contextlib
from xml.sax.saxutils import escape

from py4j.java_gateway import JavaGateway

QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx1g"]
QUICK_DERBY = ["-Dderby.language.statementCacheSize=1000", "-Dderby.system.durability=test"]


@contextlib.contextmanager
def java_process(folder, class_path, *options, java="java"):
    """Its classes, through Py4J. It reads the configuration files in `folder`, and logs there."""
    with (folder / "log").open("w") as log:
        gateway = JavaGateway.launch_gateway(
            classpath=f"{folder}:{class_path}",
            javaopts=[*QUICK_START, f"-Dderby.system.home={folder}", *options],
            java_path=str(java),
            die_on_exit=True,
            redirect_stdout=log,
            redirect_stderr=log,
        )
        try:
            yield gateway.jvm
        finally:
            gateway.close()
            gateway.java_process.kill()
            gateway.java_process.wait()


def write_site(path, settings):
    """A file such as core-site.xml."""
    entries = (f"<property><name>{k}</name><value>{escape(str(v))}</value></property>\n" for k, v in settings.items())
    path.write_text(f"<configuration>\n{''.join(entries)}</configuration>\n")


def for_spark(hadoop_settings):
    return {f"spark.hadoop.{key}": str(value) for key, value in hadoop_settings.items()}

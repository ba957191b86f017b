"""Trino 476, with the catalogs `hive`, `delta` and `iceberg`."""

import contextlib
import http.client
import json
import time
from urllib.parse import urlsplit

from tests.hadoop.parts.downloads import jars, java_home
from tests.support.processes import call, free_port, server

_OPTIONS = [
    *("-Xmx2g", "-XX:TieredStopAtLevel=1", "-Djdk.attach.allowAttachSelf=true", "--add-modules=jdk.incubator.vector"),
    *("--enable-native-access=ALL-UNNAMED", "--sun-misc-unsafe-memory-access=allow", "-Duser.timezone=UTC"),
]
# Without that capability, Trino rounds the timestamps that it sends to milliseconds.
_HEADERS = {"X-Trino-User": "tests", "X-Trino-Catalog": "hive", "X-Trino-Client-Capabilities": "PARAMETRIC_DATETIME"}
_STARTING = ("Trino server is still initializing", "No nodes available")


class TrinoError(Exception):
    pass


class Client:
    def __init__(self, port):
        self.port = port

    def run(self, statement):
        """Trino listens long before it has a node to run a query on, so this waits for one."""
        deadline = time.monotonic() + 300
        while True:
            try:
                return self._run_once(statement)
            except (TrinoError, json.JSONDecodeError) as error:
                is_starting = not isinstance(error, TrinoError) or str(error).startswith(_STARTING)
                if not is_starting or time.monotonic() > deadline:
                    raise
                time.sleep(1)

    def _run_once(self, statement):
        page, rows = self._request("POST", "/v1/statement", statement.encode()), []
        while "nextUri" in page:
            page = self._request("GET", urlsplit(page["nextUri"]).path)
            rows += page.get("data", [])
        if "error" in page:
            raise TrinoError(page["error"]["message"])
        return rows

    def _request(self, method, path, body=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path, body, _HEADERS)
            return json.load(connection.getresponse())


@contextlib.contextmanager
def trino(folder, metastore_uri):
    home, port = _installed(), free_port()
    (folder / "plugin").mkdir()
    for plugin in ("hive", "delta-lake", "iceberg"):  # each further one would slow its start
        (folder / "plugin" / plugin).symlink_to(home / "plugin" / plugin)
    own = {
        "coordinator": "true",
        "node.environment": "test",
        "node.bind-ip": "127.0.0.1",
        "node.internal-address": "127.0.0.1",
        "http-server.http.port": port,
        "http-server.log.enabled": "false",
        "discovery.uri": f"http://127.0.0.1:{port}",
        "web-ui.enabled": "false",
        "tracing.enabled": "false",
    }
    catalog = {"hive.metastore.uri": metastore_uri, "fs.hadoop.enabled": "true"}
    hive = {
        "connector.name": "hive",
        "hive.delta-lake-catalog-name": "delta",
        "hive.timestamp-precision": "MICROSECONDS",
    }
    _write_properties(folder / "etc/config.properties", own)
    _write_properties(folder / "etc/catalog/hive.properties", {**catalog, **hive})
    _write_properties(folder / "etc/catalog/delta.properties", {**catalog, "connector.name": "delta_lake"})
    _write_properties(folder / "etc/catalog/iceberg.properties", {**catalog, "connector.name": "iceberg"})
    java = [java_home(25) / "bin/java", *_OPTIONS, "-Dconfig=etc/config.properties", "-cp", f"{home}/lib/*"]
    with server(*java, "io.trino.server.TrinoServer", port=port, log=folder / "log"):
        yield Client(port)


def _installed():
    folder = jars("io.trino:trino-server:476:tar.gz")
    if not (folder / "unpacked").exists():
        call("tar", "xf", "trino-server-476.tar.gz", cwd=folder)
        (folder / "unpacked").touch()
    return folder / "trino-server-476"


def _write_properties(path, settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))

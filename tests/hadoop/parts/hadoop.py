"""HDFS and YARN, each with one node."""

import contextlib
import os
import shutil
from pathlib import Path

from tests.hadoop.parts.downloads import HADOOP_VERSION, SPARK_JARS, class_path, jars
from tests.hadoop.parts.java import java_process, write_site
from tests.support.processes import free_port

_FROM_SPARK = ["hadoop-client-*", "slf4j-api*", "log4j-*", "jcl-over*", "snappy-java*", "jakarta.xml.bind*"]
_YARN_PORTS = {
    "resourcemanager": ["address", "scheduler.address", "resource-tracker.address", "admin.address", "webapp.address"],
    "nodemanager": ["address", "localizer.address", "webapp.address"],
}


def _servers_class_path():
    servers = class_path(jars(f"org.apache.hadoop:hadoop-client-minicluster:{HADOOP_VERSION}"))
    return os.pathsep.join([servers, *(str(jar) for pattern in _FROM_SPARK for jar in SPARK_JARS.glob(pattern))])


class Hdfs:
    def __init__(self, java, cluster):
        self.java, self.cluster, self.files = java, cluster, cluster.getFileSystem()
        self.url = f"hdfs://127.0.0.1:{cluster.getNameNodePort()}"
        self.settings = {"fs.defaultFS": self.url, "dfs.replication": "1", "dfs.client.retry.window.base": "10"}

    def write(self, path, text):
        stream = self.files.create(self.java.org.apache.hadoop.fs.Path(path))
        stream.write(bytearray(text.encode()))
        stream.close()

    def read(self, path):
        stream = self.files.open(self.java.org.apache.hadoop.fs.Path(path))
        with contextlib.closing(stream):
            return self.java.org.apache.hadoop.io.IOUtils.readFullyToByteArray(stream).decode()

    @contextlib.contextmanager
    def in_safe_mode(self):
        actions = self.java.org.apache.hadoop.fs.SafeModeAction
        self.files.setSafeMode(actions.ENTER)
        try:
            yield
        finally:
            self.files.setSafeMode(actions.LEAVE)

    @contextlib.contextmanager
    def without_data_node(self):
        stopped = self.cluster.stopDataNode(0)
        try:
            yield
        finally:
            self.cluster.restartDataNode(stopped, True)
            self.cluster.waitActive()
            self.cluster.triggerBlockReports()


@contextlib.contextmanager
def hdfs(folder):
    with java_process(folder, _servers_class_path()) as java:
        conf = java.org.apache.hadoop.conf.Configuration()
        conf.set("hdfs.minidfs.basedir", str(folder / "data"))
        cluster = java.org.apache.hadoop.hdfs.MiniDFSCluster.Builder(conf).nameNodePort(free_port()).build()
        cluster.waitActive()
        yield Hdfs(java, cluster)


@contextlib.contextmanager
def yarn(folder, file_system):
    """Gives its HADOOP_CONF_DIR. The containers' output is below logs/ there."""
    write_site(folder / "core-site.xml", file_system)
    write_site(folder / "yarn-site.xml", _yarn_settings(folder))
    queues = {"root.queues": "default", "root.default.capacity": 100, "maximum-am-resource-percent": 1}
    write_site(folder / "capacity-scheduler.xml", {f"yarn.scheduler.capacity.{k}": v for k, v in queues.items()})
    certificates = class_path(jars("org.bouncycastle:bcpkix-jdk18on:1.82", without=()))
    opened = "--add-opens=java.base/java.lang=ALL-UNNAMED"
    with java_process(folder, f"{certificates}:{_servers_class_path()}", opened) as java:
        classes = java.org.apache.hadoop.yarn
        for daemon in (classes.server.resourcemanager.ResourceManager, classes.server.nodemanager.NodeManager):
            service = daemon()
            service.init(classes.conf.YarnConfiguration())
            service.start()
        yield folder


def _yarn_settings(folder):
    java_home = os.environ.get("JAVA_HOME") or Path(shutil.which("java")).resolve().parents[1]
    settings = {
        "nodemanager.local-dirs": folder / "local",
        "nodemanager.log-dirs": folder / "logs",
        "nodemanager.resource.memory-mb": 8192,
        "nodemanager.admin-env": f"JAVA_HOME={java_home}",
        "nodemanager.vmem-check-enabled": "false",
        "nodemanager.pmem-check-enabled": "false",
        "nodemanager.container-monitor.enabled": "false",
        "nodemanager.disk-health-checker.enable": "false",
        "resourcemanager.nodemanagers.heartbeat-interval-ms": 200,
        "scheduler.minimum-allocation-mb": 128,
    }
    for daemon, addresses in _YARN_PORTS.items():
        settings.update({f"{daemon}.hostname": "127.0.0.1", f"{daemon}.bind-host": "127.0.0.1"})
        settings.update({f"{daemon}.{address}": f"127.0.0.1:{free_port()}" for address in addresses})
    return {f"yarn.{key}": value for key, value in settings.items()}

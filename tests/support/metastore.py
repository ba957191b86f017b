"""A Thrift metastore from PySpark's own JARs: python metastore.py FOLDER PORT.

Hive's main class listens on every interface, so the server is put together here, on 127.0.0.1.
"""

import sys
from pathlib import Path

import pyspark
from py4j.java_gateway import JavaGateway

folder, port = sys.argv[1], int(sys.argv[2])
jars = ":".join(map(str, Path(pyspark.__file__).with_name("jars").glob("*.jar")))
options = ["-XX:TieredStopAtLevel=1", "-Dderby.language.statementCacheSize=1000", "-Dderby.system.durability=test"]
java = JavaGateway.launch_gateway(classpath=jars, javaopts=options, die_on_exit=True).jvm
hive, thrift = java.org.apache.hadoop.hive, java.org.apache.thrift

conf = hive.conf.HiveConf()
conf.set("javax.jdo.option.ConnectionURL", f"jdbc:derby:{folder}/db;create=true")
conf.set("hive.metastore.warehouse.dir", f"{folder}/tables")
conf.set("hive.metastore.schema.verification", "false")
conf.set("datanucleus.schema.autoCreateAll", "true")
conf.set("datanucleus.connectionPoolingType", "HikariCP")
conf.set("hive.hmshandler.retry.interval", "10ms")
handler = getattr(hive.metastore, "HiveMetaStore$HMSHandler")("test", conf, False)
listener = thrift.transport.TServerSocket
proxy = hive.metastore.RetryingHMSHandler.getProxy(conf, handler, False)
arguments = getattr(thrift.server, "TThreadPoolServer$Args")(
    listener(java.java.net.InetSocketAddress("127.0.0.1", port))
)
arguments.processor(hive.metastore.TSetIpAddressProcessor(proxy))
thrift.server.TThreadPoolServer(arguments).serve()

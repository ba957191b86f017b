"""moto's S3, with one bucket."""

import contextlib
import http.client

from tests.hadoop.parts.downloads import HADOOP_VERSION, class_path, jars
from tests.support.processes import cached_environment, free_port, server

BUCKET = "s3a://warehouse"


@contextlib.contextmanager
def s3(folder):
    """Gives its clients' settings. They name the endpoint and the keys, so that no client looks for any."""
    moto, port = cached_environment("moto", "moto[s3]", "flask", "flask-cors") / "moto_server", free_port()
    with server(moto, "-H", "127.0.0.1", "-p", port, port=port, log=folder / "log"):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("PUT", BUCKET.removeprefix("s3a:/"))
            assert connection.getresponse().status == 200
        yield {
            "fs.s3a.endpoint": f"http://127.0.0.1:{port}",
            "fs.s3a.endpoint.region": "us-east-1",
            "fs.s3a.path.style.access": "true",
            "fs.s3a.connection.ssl.enabled": "false",
            "fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
            "fs.s3a.access.key": "dummy",
            "fs.s3a.secret.key": "dummy",
        }


def connector_for_spark():
    return {
        "spark.driver.extraClassPath": class_path(jars(f"org.apache.hadoop:hadoop-aws:{HADOOP_VERSION}", without=()))
    }

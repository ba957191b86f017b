"""PostgreSQL, with one user who needs a password."""

import contextlib
import os
import tempfile
from pathlib import Path

from tests.hadoop.parts.downloads import class_path, jars, program
from tests.support.processes import call, free_port, server

USER, PASSWORD = "loader", "open-sesame-1"


class Database:
    def __init__(self, programs, port):
        self.programs, self.port, self.url = programs, port, f"jdbc:postgresql://127.0.0.1:{port}/postgres"
        self.driver = class_path(jars("org.postgresql:postgresql:42.7.4"))

    def run(self, statements):
        """What they print."""
        address = ["--no-align", "--tuples-only", "-h", "127.0.0.1", "-p", self.port, "-U", USER, "-d", "postgres"]
        command = [self.programs / "psql", *address, "-v", "ON_ERROR_STOP=1", "-c", statements]
        return call(*command, PGPASSWORD=PASSWORD, PGCLIENTENCODING="UTF8").stdout


@contextlib.contextmanager
def postgres():
    """It refuses to run as root, and another user cannot reach root's cache. So all of it is in one open folder."""
    as_user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        folder.chmod(0o777)
        programs = program("postgresql", folder) / "bin"
        (folder / "password").write_text(PASSWORD)
        account = ["--username", USER, "--pwfile", "password", "--auth", "scram-sha-256"]
        call(*as_user, programs / "initdb", "data", *account, "--encoding", "UTF8", "--no-locale", cwd=folder)
        command = [*as_user, programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", ""]
        with server(*command, "-c", "wal_level=logical", port=port, log=folder / "log"):
            call(programs / "pg_isready", "-h", "127.0.0.1", "-p", port, "-t", 30)
            yield Database(programs, port)

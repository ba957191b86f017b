"""MySQL, with a binlog of rows."""

import contextlib
import getpass

from tests.hadoop.parts.downloads import program
from tests.support.processes import call, free_port, server


class Database:
    def __init__(self, programs, port):
        self.programs, self.port = programs, port

    def run(self, statements):
        """What they print."""
        address = ["--no-defaults", "--host=127.0.0.1", f"--port={self.port}", "--user=root"]
        plain = ["--default-character-set=utf8mb4", "--raw", "--skip-column-names"]
        return call(self.programs / "mysql", *address, *plain, "--execute", statements).stdout


@contextlib.contextmanager
def mysql(folder, version="5.7"):
    home, port = program(f"mysql={version}"), free_port()
    mysqld = [home / "bin" / "mysqld", "--no-defaults", f"--user={getpass.getuser()}", f"--basedir={home}"]
    mysqld += [f"--datadir={folder}/data", "--character-set-server=utf8mb4"]
    call(*mysqld, "--initialize-insecure")
    address = ["--bind-address=127.0.0.1", f"--port={port}", "--socket=socket", "--loose-mysqlx=OFF"]
    binlog = ["--server-id=1", "--log-bin=binlog", "--binlog-format=ROW"]
    with server(*mysqld, *address, *binlog, port=port, log=folder / "log"):
        yield Database(home / "bin", port)

"""Every refusal, with the exit code that the command line gives it."""


class ZipperError(Exception):
    """The base of all refusals. The message gives the cause and the fix."""

    exit_code = 1


class ConfigError(ZipperError):
    """The configuration, an argument or the installation is wrong."""

    exit_code = 2


class SourceError(ZipperError):
    """The input cannot be read."""

    exit_code = 3


class NotArrivedError(SourceError):
    """The input, a part of it or an earlier batch is not there yet. Wait, and retry."""

    exit_code = 7


class SchemaError(ZipperError):
    """The input's columns do not fit the table."""

    exit_code = 3


class DuplicateKeyError(ZipperError):
    """The input has differing rows for one key."""

    exit_code = 3


class GuardError(ZipperError):
    """The input looks like a broken export, or its date like a mistake."""

    exit_code = 3


class OutOfOrderError(ZipperError):
    """The next loaded date is a change batch, or this is a change batch and a later date is loaded."""

    exit_code = 3


class ExpiredError(ZipperError):
    """The date lies in the part of the history that `expire` has dropped."""

    exit_code = 3


class ConcurrentRunError(ZipperError):
    """Another run got there first. A retry is safe."""

    exit_code = 4


class OutageError(ZipperError):
    """The storage, the metastore or the network failed, or executors kept dying. A retry is safe."""

    exit_code = 4


class TableStateError(ZipperError):
    """The table is not as its ledger says."""

    exit_code = 5

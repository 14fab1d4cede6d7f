"""Failures that users can act on. Each is shown as its message alone."""


class ThreadsiftError(Exception):
    """The job could not be done."""

    exit_code = 1


class UsageError(ThreadsiftError):
    """The command line or the settings are wrong."""

    exit_code = 2


class MissingExtra(UsageError):
    """An optional library is not installed."""

    def __str__(self) -> str:
        return f"This needs the {self.args[0]} extra. In threadsift's folder, run: pip install '.[{self.args[0]}]'"

"""Failures that the user can act on. The CLI turns each into a message and an exit code."""


class WorkbenchError(Exception):
    """A usage or environment problem. The message says what happened and what to do next."""

    exit_code = 2


class ProgramFailed(WorkbenchError):
    """The user's program itself failed."""

    exit_code = 3


class Cancelled(WorkbenchError):
    """The user stopped a long step."""

    exit_code = 130

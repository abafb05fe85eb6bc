"""The errors that reach a person as a message and an exit code, never as a traceback."""


class HealerError(Exception):
    exit_code = 1


class BadInput(HealerError):
    """Usage, settings, a policy or a file. The message names the file, the place and the cause."""

    exit_code = 2


class StoreError(HealerError):
    """The state folder cannot be written, so nothing may be sent."""

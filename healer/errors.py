"""The errors that reach a person as a message and an exit code, never as a traceback."""

import traceback


class HealerError(Exception):
    exit_code = 1


class BadInput(HealerError):
    """Usage, settings, a policy or a file. The message names the file, the place and the cause."""

    exit_code = 2


class StoreError(HealerError):
    """The state folder cannot be written, so nothing may be sent."""


def bug(error: Exception) -> str:
    """An error that nothing expected, in one line that can be reported."""
    frames = traceback.walk_tb(error.__traceback__)
    places = [f"{frame.f_globals.get('__name__')}:{line}" for frame, line in frames]
    ours = [place for place in places if place.startswith("healer.")]
    return f"a bug in healer: {error!r} at {' < '.join(ours[:-4:-1])}"

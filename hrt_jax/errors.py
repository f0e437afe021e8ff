"""The error that commands show without a traceback."""


class InputError(ValueError):
    """A fault that the user can mend. The message names the cause and the fix."""

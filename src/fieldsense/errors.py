"""The error that users are meant to see."""


class InputError(ValueError):
    """A fault in the user's input. The message names the file, the cause and the remedy."""

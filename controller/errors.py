"""The errors that a command reports in one message, without a traceback."""


class InputError(Exception):
    """A file, option or config value that the user has to correct. Exit status 2."""


class RunError(Exception):
    """A foreseen failure that is not the input's fault, such as a device that does not answer. Exit status 1."""

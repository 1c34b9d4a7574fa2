"""The one exception that blames the input rather than the code."""


class UserError(Exception):
    """A mistake in the user's files or settings.

    The message says what is wrong, in which file or key, and what to do. The commands print it without a traceback
    and exit with status 2.
    """

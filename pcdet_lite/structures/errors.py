"""The one exception that blames the input rather than the code."""

import importlib


class UserError(Exception):
    """A mistake in the user's files or settings.

    The message says what is wrong, in which file or key, and what to do. The commands print it without a traceback
    and exit with status 2.
    """


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Raise a UserError that names the extra to install, unless these modules import."""
    try:
        for module in modules:
            importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"{purpose} needs the {extra} extra ({error}).\n"
            f"Install it with: pip install 'pcdet-lite[{extra}]', or in a checkout: pip install -e '.[{extra}]'"
        ) from error

"""Read typed values from a peer's config, and refuse those that do not convert."""

from dataclasses import dataclass
from typing import Any

from pcdet_lite.config.instantiate import validate
from pcdet_lite.config.nested import get_key
from pcdet_lite.structures import UserError

REQUIRED = object()


@dataclass(frozen=True)
class Section:
    """A part of the peer's config. Its errors name the file and the whole key."""

    values: Any
    source: str
    prefix: str = ""

    def section(self, key: str) -> "Section":
        return Section(self.get(key, dict), self.source, f"{self.prefix}{key}.")

    def get(self, key: str, kind: Any, default: Any = REQUIRED) -> Any:
        """The value at a dotted key, as the type `kind`."""
        value = get_key(self.values, key)
        if value is None and default is REQUIRED:
            raise UserError(
                f"{self.source} has no {self.prefix}{key}. Give the whole config that the network was trained with."
            )
        return default if value is None else validate(kind, value, f"{self.source}: {self.prefix}{key}")

    def require(self, key: str, ours: Any, default: Any = REQUIRED) -> None:
        """Refuse any value but `ours`. `default` is the peer's for a key that is left out."""
        if self.get(key, Any, default) != ours:
            raise self.unsupported(key, repr(ours))

    def unsupported(self, key: str, supported: str) -> UserError:
        return UserError(
            f"{self.source} has {self.prefix}{key} = {get_key(self.values, key)!r}, but only {supported} converts."
        )

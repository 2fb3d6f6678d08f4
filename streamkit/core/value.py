"""The base of every immutable record."""

from typing import Any, Self

import msgspec

JsonObject = dict[str, Any]


class Value(msgspec.Struct, frozen=True, repr_omit_defaults=True):
    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return msgspec.structs.replace(self, **changes)

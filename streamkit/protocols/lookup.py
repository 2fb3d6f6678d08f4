"""From a name to a protocol."""

from typing import Any

from streamkit.core.errors import ConfigError
from streamkit.core.lookup import look_up
from streamkit.protocols.base import WireProtocol
from streamkit.protocols.registry import BUILT_IN_PROTOCOLS


def protocol_class(name: str) -> type[WireProtocol]:
    found: Any = look_up("protocol", name, BUILT_IN_PROTOCOLS)
    if not (isinstance(found, type) and issubclass(found, WireProtocol)):
        raise ConfigError(f"{name!r} is not a subclass of WireProtocol")
    return found


def load_protocol(protocol: WireProtocol | str) -> WireProtocol:
    return protocol_class(protocol)() if isinstance(protocol, str) else protocol

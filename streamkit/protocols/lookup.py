"""From a name to a protocol."""

from streamkit.core.lookup import look_up_class
from streamkit.protocols.base import WireProtocol
from streamkit.protocols.registry import BUILT_IN_PROTOCOLS


def protocol_class(name: str) -> type[WireProtocol]:
    found: type[WireProtocol] = look_up_class("protocol", name, BUILT_IN_PROTOCOLS, WireProtocol)
    return found


def load_protocol(protocol: WireProtocol | str) -> WireProtocol:
    return protocol_class(protocol)() if isinstance(protocol, str) else protocol

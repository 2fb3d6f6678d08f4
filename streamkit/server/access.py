"""Who may call."""

import functools
import hashlib
import hmac
import ipaddress
import os

from aiohttp import web

from streamkit.core.errors import ConfigError, RequestError
from streamkit.server.settings import ServerSettings

DEFAULT_KEY_VARIABLE = "STREAMKIT_API_KEY"


class Access:
    def __init__(self, settings: ServerSettings) -> None:
        variables = dict(settings.api_keys_env)
        if os.environ.get(DEFAULT_KEY_VARIABLE):
            variables.setdefault("default", DEFAULT_KEY_VARIABLE)
        self._digests = {caller: _digest(_key(caller, variable)) for caller, variable in variables.items()}
        self._origins = {origin.removesuffix("/") for origin in settings.cors_origins}
        self._loopback_only = not self._digests and not settings.allow_keyless
        if self._loopback_only and not is_loopback(settings.host):
            raise ConfigError(
                f"listening on {settings.host!r} needs an API key: set {DEFAULT_KEY_VARIABLE}, "
                "or pass --allow-keyless if the network is trusted"
            )

    def caller(self, http: web.Request) -> str | None:
        """The name of the key that the request bears, or None on a server without keys."""
        if not self._digests:
            self._refuse_web_pages(http)
            return None
        scheme, _, bearer = http.headers.get("Authorization", "").partition(" ")
        for key in (bearer if scheme.lower() == "bearer" else "", http.headers.get("x-api-key", "")):
            offered = _digest(key.strip())
            if callers := [
                name for name, known in self._digests.items() if hmac.compare_digest(known, offered)
            ]:
                return callers[0]
        raise RequestError("the API key is missing or wrong", status=401, code="invalid_api_key")

    def cors_headers(self, http: web.Request) -> dict[str, str]:
        origin = http.headers.get("Origin")
        if origin is None or not self._allows(origin):
            return {}
        headers = {"Access-Control-Allow-Origin": origin, "Vary": "Origin"}
        if http.method == "OPTIONS":
            headers["Access-Control-Allow-Methods"] = "GET, POST, PUT, DELETE"
            headers["Access-Control-Allow-Headers"] = http.headers.get("Access-Control-Request-Headers", "")
        return headers

    def _allows(self, origin: str) -> bool:
        return origin in self._origins or "*" in self._origins

    def _refuse_web_pages(self, http: web.Request) -> None:
        origin = http.headers.get("Origin")
        if origin is not None and not self._allows(origin):
            raise RequestError("this Origin is not allowed: list it in cors_origins", status=403)
        # A page can point its own name at 127.0.0.1, and is then same-origin with us.
        if self._loopback_only and not is_loopback(_without_port(http.headers.get("Host", "localhost"))):
            raise RequestError("this Host is not allowed: set an API key, or allow_keyless", status=403)


@functools.lru_cache(maxsize=16)
def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _without_port(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _key(caller: str, variable: str) -> str:
    if key := os.environ.get(variable, "").strip():
        return key
    # The variable goes unnamed: someone may have written the key itself there.
    raise ConfigError(f"api_keys_env.{caller} must name an environment variable that is set")


def _digest(key: str) -> bytes:
    """Keys are compared by digest, so that not even their length shows in the time taken."""
    return hashlib.sha256(key.encode(errors="surrogateescape")).digest()

"""Downloads images, only from the hosts that the configuration lists."""

import re
from collections.abc import Sequence
from typing import Self

import aiohttp
from yarl import URL

from streamkit.core.errors import ConfigError, RequestError

MAX_REDIRECTS = 5

_HOST = re.compile(r"(\*\.)?([\w.-]+|\[[0-9a-fA-F:.]+\])(?::(\d{1,5}))?")
_IMAGE_TYPE = re.compile(r"image/[\w.+-]+", re.ASCII)


def image_error(reason: str) -> RequestError:
    return RequestError(f"image_url: {reason}", code="invalid_image_url", param="messages")


def too_large(max_bytes: int) -> RequestError:
    return image_error(f"the images are larger than the {max_bytes} bytes allowed")


class Hosts:
    def __init__(self, entries: Sequence[str]) -> None:
        self._entries: list[tuple[bool, str | None, int | None]] = []
        for entry in [entries] if isinstance(entries, str) else entries:
            if not (match := _HOST.fullmatch(entry)):
                raise ConfigError(f"hosts: {entry!r} must look like name, *.name or name:port")
            name = URL(f"http://{match[2]}").raw_host
            self._entries.append((bool(match[1]), name, int(match[3]) if match[3] else None))

    def check(self, address: str, base: URL | None = None) -> URL:
        """The URL to request, parsed once so that what is checked is what is fetched."""
        try:
            url = URL(address) if base is None else base.join(URL(address))
            host, port = url.raw_host or "", url.port
        except ValueError:
            raise image_error("the URL is malformed") from None
        if url.scheme not in ("http", "https"):
            raise image_error("only http, https and data URLs can be read")
        for below, name, its_port in self._entries:
            if (host.endswith(f".{name}") if below else host == name) and its_port in (None, port):
                return url
        raise image_error(f"{host[:100]}:{port} is not among the hosts from which images may be read")


class Downloader:
    """Serves one request, whose images share a budget of bytes."""

    def __init__(self, hosts: Hosts, max_bytes: int) -> None:
        self._hosts = hosts
        self._max_bytes = self._left = max_bytes
        self._session = aiohttp.ClientSession(
            cookie_jar=aiohttp.DummyCookieJar(), headers={"Accept": "image/*"}
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def fetch(self, address: str) -> tuple[str, bytes]:
        url = self._hosts.check(address)
        for _ in range(MAX_REDIRECTS + 1):
            try:
                async with self._session.get(url, allow_redirects=False) as response:
                    if response.status // 100 != 3 or "Location" not in response.headers:
                        return await self._read(response)
                    url = self._hosts.check(response.headers["Location"], url)
            except (aiohttp.ClientError, ValueError) as error:
                raise image_error(f"cannot read from {url.raw_host} ({type(error).__name__})") from None
        raise image_error(f"more than {MAX_REDIRECTS} redirects")

    async def _read(self, response: aiohttp.ClientResponse) -> tuple[str, bytes]:
        if response.status != 200:
            raise image_error(f"{response.url.host} answered {response.status}")
        if not _IMAGE_TYPE.fullmatch(response.content_type):
            raise image_error(
                f"{response.url.host} sent {response.content_type[:100]}, which is not an image"
            )
        if (response.content_length or 0) > self._left:
            raise too_large(self._max_bytes)
        pieces = []
        async for piece in response.content.iter_any():
            self._left -= len(piece)
            if self._left < 0:
                raise too_large(self._max_bytes)
            pieces.append(piece)
        return response.content_type, b"".join(pieces)

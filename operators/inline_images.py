"""Reads remote images once, before any fan-out, and puts them into the request."""

import asyncio
import base64
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from pydantic import PositiveFloat, PositiveInt

from streamkit.core.operator import Operator
from streamkit.core.request import Image, Message, Request

Fetcher = Callable[[str], Awaitable[tuple[str, bytes]]]
"""From a URL to the media type and content of what it names."""


def inline_images(
    hosts: Sequence[str] = (),
    max_bytes: PositiveInt = 20 << 20,
    max_images: PositiveInt = 16,
    timeout: PositiveFloat = 10,
    fetcher: Fetcher | None = None,
) -> Operator[Request, Request]:
    """With neither `hosts` nor a `fetcher`, nothing is read and URLs pass through.

    A host is `name`, `*.name` for those below it, or either with `:port`. A fetcher of your own sees
    every remote URL, or with `hosts` only those on them. The limits hold for a request's images together.
    """
    if not hosts and fetcher is None:
        return Operator(lambda requests: requests, "inline_images")
    from streamkit.backends.upstream.images import Downloader, Hosts, image_error, too_large

    allowed = Hosts(hosts)

    async def read_all(urls: Counter[str]) -> dict[str, str]:
        for url in urls if hosts else ():
            allowed.check(url)
        async with Downloader(allowed, max_bytes) as downloader:
            reads = [asyncio.ensure_future((fetcher or downloader.fetch)(url)) for url in urls]
            try:
                images = await asyncio.wait_for(asyncio.gather(*reads), timeout)
            except TimeoutError:
                raise image_error(f"the images did not arrive within {timeout:g} s") from None
            finally:
                for read in reads:
                    read.cancel()
                await asyncio.wait(reads)
        if (
            sum(uses * len(content) for uses, (_, content) in zip(urls.values(), images, strict=True))
            > max_bytes
        ):
            raise too_large(max_bytes)
        return {url: await _data_url(*image) for url, image in zip(urls, images, strict=True)}

    async def inline(requests: AsyncIterator[Request]) -> AsyncIterator[Request]:
        async for request in requests:
            images = (
                part for message in request.messages for part in message.parts if isinstance(part, Image)
            )
            urls = Counter(image.url for image in images if image.url[:5].lower() != "data:")
            if len(urls) > max_images:
                raise image_error(f"at most {max_images} remote images are allowed, not {len(urls)}")
            if urls:
                inlined = await read_all(urls)
                request = request.replace(messages=tuple(_with(inlined, m) for m in request.messages))
            yield request

    return Operator(inline, "inline_images")


async def _data_url(media_type: str, content: bytes) -> str:
    step, pieces = 3 << 18, [f"data:{media_type};base64,"]
    for start in range(0, len(content), step):
        pieces.append(base64.b64encode(content[start : start + step]).decode())
        await asyncio.sleep(0)  # Other requests go on between the slices of a large image.
    return "".join(pieces)


def _with(inlined: dict[str, str], message: Message) -> Message:
    if isinstance(message.content, str):
        return message
    parts = (p if isinstance(p, str) else p.replace(url=inlined.get(p.url, p.url)) for p in message.content)
    return message.replace(content=tuple(parts))

"""What tests in several folders share."""

import asyncio
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parent.parent
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SHARED = ROOT.parent / "shared"
STREAMKIT = [sys.executable, "-m", "streamkit"]
HELLO = [{"role": "user", "content": "Hello"}]


def run_cli(*arguments, **options):
    command = [*STREAMKIT, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


@contextmanager
def server_process(*arguments, command=STREAMKIT, **options):
    """Run `streamkit serve` on a free port. Yields its URL and its process."""
    serve = [*command, "serve", *map(str, arguments), "--port", "0"]
    with tempfile.NamedTemporaryFile("w+") as log, subprocess.Popen(serve, stderr=log, **options) as process:
        try:
            while not (ready := re.search(r"serving .* on (\S+)\n", Path(log.name).read_text())):
                assert process.poll() is None, Path(log.name).read_text()
                time.sleep(0.05)
            yield ready[1], process
        finally:
            process.kill()


async def eventually(condition):
    async with asyncio.timeout(20):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)

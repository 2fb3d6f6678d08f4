"""Starts servers on loopback and reads what they use. Linux only, since it reads /proc."""

import asyncio
import json
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from streamkit.testing.backend import CHAT_TEMPLATE

HERE = Path(__file__).parent
STREAMKIT = [sys.executable, "-m", "streamkit"]


@dataclass
class Server:
    url: str
    pid: int
    seconds_to_start: float

    def processes(self):
        family = [self.pid]
        for pid in family:
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                with suppress(OSError):
                    family += map(int, children.read_text().split())
        return family

    def cpu_seconds(self):
        # Linux gives each process a clock that counts the CPU time of all its threads.
        return sum(time.clock_gettime((~pid << 3) | 2) for pid in self.processes())

    def megabytes(self):
        return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * 4096 / 1e6


class Bench(AsyncExitStack):
    """A scratch folder, an HTTP session, and processes that end with the block."""

    async def __aenter__(self):
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.template = self.write("template.jinja", CHAT_TEMPLATE)
        # llama-server closes a kept-alive connection that has been idle for five seconds.
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=2)
        self.session = await self.enter_async_context(aiohttp.ClientSession(connector=connector))
        return self

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def spawn(self, *command, env=None):
        log = self.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        process = self.enter_context(subprocess.Popen([*map(str, command)], stdout=log, stderr=log, env=env))
        self.callback(process.kill)
        return process, log

    async def start(self, *command, port_flag="--port", health="/health", env=None):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        began = time.perf_counter()
        process, log = self.spawn(*command, port_flag, port, env=env)
        while process.poll() is None:
            with suppress(aiohttp.ClientError):
                async with self.session.get(f"http://127.0.0.1:{port}{health}", raise_for_status=True):
                    return Server(f"http://127.0.0.1:{port}", process.pid, time.perf_counter() - began)
            await asyncio.sleep(0.02)
        log.seek(0)
        sys.exit(f"{command} failed:\n{log.read()[-2000:]}")

    async def upstream(self, rate=0):
        return await self.start(sys.executable, HERE / "upstream.py", "--rate", rate)

    def raw_model(self, upstream):
        """The table of a model whose prompt streamkit renders and whose text it parses."""
        return {"backend": "completions", "url": f"{upstream.url}/v1", "chat_template": str(self.template)}

    async def streamkit(self, server=None, **models):
        tables = {"server": server or {}, **{f"models.{name}": table for name, table in models.items()}}
        lines = []
        for name, table in tables.items():
            lines += [f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in table.items())]
        return await self.start(
            *STREAMKIT, "serve", "--config", self.write("streamkit.toml", "\n".join(lines))
        )

"""The table of a model that llama.cpp's command-line program runs."""

import asyncio
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import anyio.to_thread
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from streamkit.backends.llama.hardware import usable_cores
from streamkit.backends.llama_cli.backend import LlamaCli, Program
from streamkit.backends.llama_cli.process import ProgramError, Runner, run_program
from streamkit.backends.settings import BackendSettings
from streamkit.core.backend import Backend, Profile
from streamkit.core.errors import ConfigError
from streamkit.core.lookup import look_up
from streamkit.weights.gguf_header import read_metadata
from streamkit.weights.locate import locate_gguf

PROGRAMS = ("llama-completion", "llama-cli")
DEFAULT_CONTEXT = 16384
HELP_SECONDS = 30
_CONTROL_TOKEN = 3


class LlamaCliSettings(BackendSettings):
    source: str
    """A GGUF file, a hub repo (`owner/name[:quant]`) or a safetensors folder."""
    program: str | None = None
    """A name on the PATH, or a path. Default: `llama-completion`, or else `llama-cli`."""
    arguments: tuple[str, ...] = ()
    """More arguments for every run, such as `["--gpu-layers", "20"]`."""
    threads: PositiveInt | None = None
    context_length: PositiveInt | None = None
    parallel: PositiveInt = 1
    """How many processes run at once. Each loads the model."""
    queue_length: NonNegativeInt = 512
    idle_timeout: PositiveFloat = 600
    runner: Runner = run_program

    @field_validator("runner", mode="before")
    @classmethod
    def _imported(cls, runner: object) -> object:
        return look_up("runner", runner, {}) if isinstance(runner, str) else runner

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Backend]:
        program = self._find_program()
        path, profile, adds_bos = await anyio.to_thread.run_sync(self._read_model, abandon_on_cancel=True)
        threads = self.threads or max(1, usable_cores() // self.parallel)
        command = [program, "-m", str(path), "-t", str(threads), "-c", str(profile.context_length)]
        runs = Program(
            command=[*command, *self.arguments],
            runner=self.runner,
            chats=await self._only_chats(program),
            added_bos=profile.bos_token if adds_bos else "",
            idle_timeout=self.idle_timeout,
        )
        yield LlamaCli(profile, runs, self.parallel, self.queue_length)

    def _find_program(self) -> str:
        names = PROGRAMS if self.program is None else (self.program,)
        if self.runner is not run_program:
            return names[0]  # Only the runner knows where it looks.
        for name in names:
            is_path = Path(name).name != name
            if found := shutil.which((self.folder / Path(name).expanduser()).absolute() if is_path else name):
                return str(found)
        raise ConfigError(
            f"cannot find {' or '.join(names)}: install llama.cpp, or set `program` to its path"
        )

    async def _only_chats(self, program: str) -> bool:
        """`llama-cli` was once what `llama-completion` is now, and only its help tells the two apart."""
        if Path(program).stem == PROGRAMS[0]:
            return False
        text = b""
        try:
            async with asyncio.timeout(HELP_SECONDS), self.runner([program, "--help"]) as child:
                while data := await child.read():
                    text += data
        except TimeoutError:
            raise ProgramError(f"{program} --help did not end in {HELP_SECONDS} s") from None
        return b"--show-timings" in text

    def _read_model(self) -> tuple[Path, Profile, bool]:
        path = locate_gguf(self.source, self.folder).absolute()
        metadata = read_metadata(path)
        tokens = [token.decode(errors="replace") for token in metadata.get("tokenizer.ggml.tokens", ())]
        kinds = metadata.get("tokenizer.ggml.token_type", ())
        bos, eos = (metadata.get(f"tokenizer.ggml.{role}_token_id", len(tokens)) for role in ("bos", "eos"))
        trained = metadata.get(f"{metadata.get('general.architecture')}.context_length", DEFAULT_CONTEXT)
        profile = Profile(
            takes_prompt=True,
            chat_template=metadata.get("tokenizer.chat_template"),
            bos_token="".join(tokens[bos : bos + 1]),
            eos_token="".join(tokens[eos : eos + 1]),
            control_tokens=tuple(
                token
                for index, (token, kind) in enumerate(zip(tokens, kinds, strict=False))
                if kind == _CONTROL_TOKEN or index == eos
            ),
            context_length=self.context_length or min(trained, DEFAULT_CONTEXT),
        )
        # Where the file does not say, llama.cpp adds one for SentencePiece and for Llama 3.
        usual = (
            metadata.get("tokenizer.ggml.model") == "llama"
            or metadata.get("tokenizer.ggml.pre") == "llama-bpe"
        )
        return path, profile, metadata.get("tokenizer.ggml.add_bos_token", usual)

"""The real hub client, against a stand-in hub on loopback."""

import asyncio
import hashlib
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from huggingface_hub import constants

from streamkit.core.errors import ConfigError
from streamkit.weights.gguf_header import read_metadata
from streamkit.weights.locate import locate_gguf
from streamkit.weights.templates import read_chat_template
from tests.weights.checkpoints import TEMPLATE, save_checkpoint


class Hub:
    """Serves one folder as the repo `acme/tiny`."""

    def __init__(self, folder):
        self.folder, self.downloads, self.gated, self.extra = folder, [], False, {}
        app = web.Application()
        app.router.add_get("/api/models/acme/{repo}", self.describe)
        app.router.add_get("/acme/tiny/resolve/{commit}/{name:.+}", self.download)
        self.server = TestServer(app)

    @property
    def files(self):
        paths = sorted(path for path in self.folder.rglob("*") if path.is_file())
        return {path.relative_to(self.folder).as_posix(): path.read_bytes() for path in paths}

    @property
    def commit(self):
        return hashlib.sha1(b"".join(self.files.values())).hexdigest()

    async def describe(self, request):
        if request.match_info["repo"] != "tiny":
            return web.Response(status=401, headers={"X-Error-Code": "RepoNotFound"})
        siblings = [{"rfilename": name} for name in self.files]
        return web.json_response({"id": "acme/tiny", "sha": self.commit, "siblings": siblings, **self.extra})

    async def download(self, request):
        if self.gated:
            return web.Response(status=401, headers={"X-Error-Code": "GatedRepo"})
        content = self.files[request.match_info["name"]]
        if request.method == "GET":
            self.downloads.append(request.match_info["name"])
        headers = {"X-Repo-Commit": self.commit, "ETag": hashlib.sha256(content).hexdigest()}
        return web.Response(body=content, headers=headers)


@pytest.fixture
async def hub(tmp_path, monkeypatch):
    hub = Hub(tmp_path / "published")
    hub.folder.mkdir()
    async with hub.server:
        url = str(hub.server.make_url(""))
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield hub


@pytest.fixture
def gguf_hub(hub, checkpoint):
    locate_gguf(str(checkpoint)).rename(hub.folder / "tiny-Q8_0.gguf")
    split(locate_gguf(f"{checkpoint}:f16"), hub.folder / "F16" / "tiny-F16.gguf")
    return hub


def split(whole: Path, target: Path):
    target.parent.mkdir()
    reader, writer = gguf.GGUFReader(whole), gguf.GGUFWriter(target, "llama", split_max_tensors=12)
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "general.architecture")):
            writer.add_key_value(key, field.contents(), field.types[0])
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, np.array(tensor.data))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def locate(source):
    return asyncio.to_thread(locate_gguf, source)


async def test_only_the_chosen_file_is_downloaded_once(gguf_hub, capsys):
    path = await locate("acme/tiny")
    assert "tiny-Q8_0.gguf: 100%" in capsys.readouterr().err
    assert path.read_bytes() == gguf_hub.files["tiny-Q8_0.gguf"]
    assert await locate("acme/tiny:q8_0") == path
    assert gguf_hub.downloads == ["tiny-Q8_0.gguf"]


async def test_a_split_model_arrives_whole(gguf_hub):
    path = await locate("acme/tiny:F16")
    assert gguf_hub.downloads == ["F16/tiny-F16-00001-of-00002.gguf", "F16/tiny-F16-00002-of-00002.gguf"]
    assert llama_cpp.Llama(str(path), n_ctx=256, n_threads=1, verbose=False).n_embd() == 64


async def test_an_unknown_quant_lists_what_there_is(gguf_hub):
    with pytest.raises(
        ConfigError, match=r"no Q2_K file.*choose from F16/tiny-F16-00001-of-00002.gguf, tiny-Q8_0"
    ):
        await locate("acme/tiny:Q2_K")


async def test_a_cached_gguf_works_when_the_hub_is_down(gguf_hub):
    path = await locate("acme/tiny")
    await gguf_hub.server.close()
    assert await locate("acme/tiny") == path
    with pytest.raises(ConfigError, match=r"no F16 file.*only the cache was searched"):
        await locate("acme/tiny:F16")


async def test_a_converted_model_works_offline(hub, monkeypatch):
    save_checkpoint(hub.folder, shards=2)
    path = await locate("acme/tiny")
    await hub.server.close()
    assert await locate("acme/tiny") == path
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert await locate("acme/tiny") == path


async def test_a_new_commit_is_converted_only_if_the_model_changed(hub):
    save_checkpoint(hub.folder)
    first = await locate("acme/tiny")
    (hub.folder / "README.md").write_text("News")
    assert await locate("acme/tiny") == first
    save_checkpoint(hub.folder, max_position_embeddings=128)
    assert read_metadata(await locate("acme/tiny"))["llama.context_length"] == 128
    assert hub.downloads.count("model.safetensors") == 1 and "README.md" not in hub.downloads


async def test_an_update_that_was_cut_off_does_not_hide_the_older_copy(hub):
    save_checkpoint(hub.folder, shards=2)
    path = await locate("acme/tiny")
    (hub.folder / "README.md").write_text("News")
    await locate("acme/tiny")
    snapshots = Path(constants.HF_HUB_CACHE, "models--acme--tiny", "snapshots")
    (snapshots / hub.commit / "model-00002-of-00002.safetensors").unlink()
    await hub.server.close()
    assert await locate("acme/tiny") == path


@pytest.mark.parametrize("config", [{"model_type": "t5"}, {"hidden_act": "relu"}])
async def test_an_unsupported_model_is_refused_before_its_weights_are_fetched(hub, config):
    save_checkpoint(hub.folder, **config)
    with pytest.raises(ConfigError, match="cannot convert acme/tiny"):
        await locate("acme/tiny")
    assert "model.safetensors" not in hub.downloads


async def test_each_failure_names_its_cause(gguf_hub):
    with pytest.raises(ConfigError, match=r"acme/other is not on disk.*no such repo"):
        await locate("acme/other")
    gguf_hub.gated = True
    with pytest.raises(ConfigError, match=r"gated.*HF_TOKEN"):
        await locate("acme/tiny")
    await gguf_hub.server.close()
    with pytest.raises(ConfigError, match=r"cannot be downloaded.*127\.0\.0\.1"):
        await locate("acme/tiny")


async def test_a_template_needs_no_weights(hub):
    save_checkpoint(hub.folder)
    assert await asyncio.to_thread(read_chat_template, "acme/tiny") == (TEMPLATE, "<s>", "</s>")
    assert hub.downloads == ["tokenizer_config.json"]


async def test_a_gguf_is_fetched_for_its_template_only_if_the_hub_does_not_report_it(gguf_hub):
    gguf_hub.extra = {"gguf": {"chat_template": "reported", "eos_token": "</s>"}}
    assert await asyncio.to_thread(read_chat_template, "acme/tiny") == ("reported", "", "</s>")
    assert gguf_hub.downloads == []
    gguf_hub.extra = {}
    assert await asyncio.to_thread(read_chat_template, "acme/tiny") == (TEMPLATE, "<s>", "</s>")

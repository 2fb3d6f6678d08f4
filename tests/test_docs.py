"""Every `python` block of the docs runs, and every `toml` block loads."""

import ast
import inspect
import re
import sys
import tomllib
import types

import pytest

from streamkit import operators
from streamkit.cli.options import configured_models
from streamkit.pipelines import load_endpoints
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, code in enumerate(re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text()), 1)
    ]


@pytest.mark.parametrize("code", blocks("python"))
async def test_python_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "example", module := types.ModuleType("example"))
    result = eval(compile(code, "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), vars(module))
    if inspect.isawaitable(result):
        await result


@pytest.mark.parametrize("text", blocks("toml"))
def test_toml_loads(text, tmp_path):
    assert tomllib.loads(text)
    if not re.search(r'"\w+:\w+"|\[project', text):  # Those need code of the reader's own.
        (config := tmp_path / "streamkit.toml").write_text(text)
        assert load_endpoints(config)
        configured_models(config)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_has_every_operator():
    reference = (ROOT / "docs/operators.md").read_text()
    assert [name for name in operators.__all__ if f"`{name}" not in reference] == []

import subprocess
import sys
import tomllib

from tests.support import ROOT


def test_importing_loads_neither_the_engine_nor_the_server():
    program = "import sys, streamkit; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout.split()
    assert "streamkit.operators" in loaded
    assert {"llama_cpp", "llguidance", "aiohttp", "streamkit.server", "numpy", "pytest"}.isdisjoint(loaded)


def test_every_package_is_shipped():
    found = {
        ".".join(file.parent.relative_to(ROOT).parts)
        for top in ("streamkit", "streamkit/operators", "streamkit/pipelines")
        for file in (ROOT / top).rglob("__init__.py")
    }
    assert (
        set(tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]) == found
    )

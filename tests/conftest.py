import aiohttp
import pytest


@pytest.fixture(autouse=True)
def no_key_from_the_environment(monkeypatch):
    monkeypatch.delenv("STREAMKIT_API_KEY", raising=False)


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as session:
        yield session

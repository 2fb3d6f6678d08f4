"""Test an operator on synthetic streams, with no model: `pytest test_an_operator.py`."""

import pytest

from streamkit import Text, operator
from streamkit.testing import ContractError, check_contract, synthetic

pytestmark = pytest.mark.asyncio


@operator
async def shout(events):
    async for event in events:
        yield event.replace(text=event.text.upper()) if isinstance(event, Text) else event


@operator
async def naive_censor(events):
    async for event in events:
        yield event.replace(text=event.text.replace("secret", "***")) if isinstance(event, Text) else event


async def test_events_in_and_events_out():
    events = await shout.collect(synthetic("Hel", "lo"))
    assert events[1:3] == [Text("HEL"), Text("LO")]


async def test_one_call_checks_cuts_closing_and_more():
    assert (await check_contract(shout, "Hello")).text == "HELLO"


async def test_the_check_finds_a_word_that_a_cut_hides():
    with pytest.raises(ContractError, match="cut"):
        await check_contract(naive_censor, "a secret")

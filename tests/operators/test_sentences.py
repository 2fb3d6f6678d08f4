import pytest

from streamkit import CallEnd, CallStart, Text
from streamkit import operators as op
from streamkit.testing import check_contract, synthetic


async def texts(stage, pieces):
    return [event.text for event in await stage.collect(synthetic(*pieces)) if isinstance(event, Text)]


@pytest.mark.parametrize(
    "sentences",
    [
        ["One. ", "Two?! ", "Three"],
        ['He said "Go." ', "Then he left...  ", "So did I. ", "Bye."],
        ["Dr. Li paid 3.50, e.g. Cash, at x.org in the U.S. on time. ", "J. Li did not."],
        ["\nList:\n", "1. Tea\n\n", "2. Milk.\n", "done"],
        ["你好。", "「好吗？」", "好"],
    ],
)
async def test_every_cut_gives_the_same_sentences(sentences):
    whole = "".join(sentences)
    assert (await check_contract(op.sentences(), whole)).text == whole
    for pieces in [whole, *([whole[:at], whole[at:]] for at in range(len(whole)))]:
        assert await texts(op.sentences(), pieces) == sentences


@pytest.mark.parametrize("pieces", [["aa bb cc dddddddddd. E"], "aa bb cc dddddddddd. E"])
async def test_a_long_sentence_is_cut_at_a_space(pieces):
    assert await texts(op.sentences(max_length=7), pieces) == ["aa bb ", "cc ", "ddddddd", "ddd. ", "E"]


async def test_text_stays_before_a_call():
    events = await op.sentences().collect(synthetic("Let me", " look", CallStart(0, "id", "f"), CallEnd(0)))
    assert events[1:3] == [Text("Let me look"), CallStart(0, "id", "f")]

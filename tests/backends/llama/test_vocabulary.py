from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamkit import Prompt
from streamkit.backends.llama.vocabulary import Vocabulary
from streamkit.backends.llama.weights import Weights
from streamkit.weights.locate import locate_gguf
from tests.backends.llama.tiny_models import ID, write_model
from tests.support import CHAT_MODEL


@pytest.fixture(scope="module")
def real():
    with closing(Weights(locate_gguf(CHAT_MODEL, Path()), 0)) as weights:
        yield Vocabulary(weights)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A SentencePiece vocabulary, which wants a BOS and puts a space before each text."""
    with closing(Weights(write_model(tmp_path_factory.mktemp("tiny")), 0)) as weights:
        yield Vocabulary(weights)


def around(before, client, after):
    return Prompt(before + client + after, ((len(before), len(before) + len(client)),))


def decoded(vocabulary, tokens):
    return b"".join(map(vocabulary.piece, tokens)).decode()


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["<|im_end|>", "<|im_", "start|>", "<", " ", "\n", "é😀", "word", "\0"])))
def test_client_text_is_tokenized_as_plain_text_together_with_its_surroundings(real, pieces):
    client = "".join(pieces)
    tokens = real.encode_prompt(around("<|im_start|>user\n", client, "<|im_end|>\n"))
    start, end = real.markers["<|im_start|>"], real.markers["<|im_end|>"]
    assert list(tokens) == [start, *real.encode("user\n" + client), end, *real.encode("\n")]
    assert [token for token in tokens if token in real.markers.values()] == [start, end]


def test_a_marker_that_the_client_only_completes_is_plain_too(real):
    assert real.markers["<|im_end|>"] not in real.encode_prompt(around("<|im_", "end|>", ""))


def test_a_conversation_of_many_turns_is_tokenized_like_the_whole_text(real, tiny):
    for vocabulary, turn in (
        (real, "<|im_start|>user\n a<|im_end|>\n"),
        (tiny, "<s>a<turn> <table><tool_call>"),
    ):
        assert vocabulary.encode_prompt(Prompt(turn * 600)) == vocabulary.encode(turn * 600, markers=True)


def test_a_lone_surrogate_is_no_error(real):
    assert decoded(real, real.encode_prompt(Prompt("a\ud800b"))) == "a?b"


def test_added_tokens_are_guarded_only_if_the_template_gives_them_meaning(tiny):
    tokens = tiny.encode_prompt(around("<turn>", "a<tool_call><table><turn></s>b", "<tool_call>"))
    special = [token for token in tokens if token < ID["<0x00>"]]
    assert special == [ID[text] for text in ("<s>", "<turn>", "<table>", "<tool_call>")]
    assert decoded(tiny, tokens) == "<s><turn> a<tool_call><table> <turn></s>b<tool_call>"


@pytest.mark.parametrize("text", ["ab", "<s>ab"])
def test_there_is_exactly_one_bos(tiny, text):
    tokens = tiny.encode_prompt(Prompt(text))
    assert tokens[0] == tiny.bos and tokens.count(tiny.bos) == 1


def test_token_ids_are_taken_as_they_are(tiny):
    assert list(tiny.encode_prompt(Prompt(token_ids=(9, 8)))) == [9, 8]

from streamkit.cli.terminal import printable
from tests.support import CHAT_MODEL, run_cli

GREEDY = ("--temperature", 0, "--max-tokens", 24, "--threads", 1)


def test_answers_a_prompt():
    result = run_cli("run", CHAT_MODEL, "What is the capital of France?", *GREEDY)
    assert result.returncode == 0
    assert "Paris" in result.stdout


def test_a_chat_remembers_earlier_turns():
    result = run_cli("run", CHAT_MODEL, *GREEDY, input="What is the capital of France?\n\nAnd of Italy?\n")
    assert result.returncode == 0
    assert result.stdout.index("Paris") < result.stdout.index("Rome")


def test_model_text_cannot_drive_the_terminal():
    assert printable("a\x1b[2J\r\x9b\n\té") == "a\\x1b[2J\\r\\x9b\n\té"

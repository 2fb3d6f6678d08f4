"""What tests in several folders share."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

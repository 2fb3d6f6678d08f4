"""What sentence-transformers 6.3 gives for all-MiniLM-L6-v2. It cuts the last text to 256 tokens."""

import json
from pathlib import Path

import numpy as np

_LINES = Path(__file__).with_name("sentence_transformers.jsonl").read_bytes().splitlines()
*SHORT, LONG = map(json.loads, _LINES)
TEXTS = [case["text"] for case in SHORT]


def agrees(vector, case):
    expected = case["vector"][: len(vector)]
    return np.dot(vector, expected) / np.linalg.norm(vector) / np.linalg.norm(expected) > 0.999

"""How many schemas compile, and at what CPU cost, beside llguidance with its defaults.

Run: python benchmarks/guided.py FOLDER

FOLDER holds JSON Schemas as .json files at any depth, as JSONSchemaBench does. Those that refer to
other documents are left out, since neither side fetches them.
"""

import json
import re
import sys
import time
from pathlib import Path

import llama_cpp
import llguidance
from llguidance.llamacpp import lltokenizer_from_vocab

from streamkit.backends.llama.grammar import Grammars
from streamkit.core.constraint import Constraint, Json
from streamkit.core.errors import RequestError
from streamkit.weights.locate import locate_gguf

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def read_schemas(folder):
    for path in sorted(folder.rglob("*.json")):
        try:
            schema = json.loads(path.read_text(encoding="utf-8-sig"))
        except ValueError:
            print(f"{path} is not JSON", file=sys.stderr)
            continue
        if isinstance(schema, dict) and not re.search(r'"\$ref": "[^#]', json.dumps(schema)):
            yield schema


def measure(name, compiles, schemas):
    compiles({})  # The vocabulary is read on first use.
    start = time.process_time()
    accepted = sum(map(compiles, schemas))
    each = (time.process_time() - start) / len(schemas) * 1000
    print(f"{name:12} {accepted} of {len(schemas)} ({accepted / len(schemas):.1%}), {each:.1f} ms each")


def main(folder):
    options = llama_cpp.llama_model_default_params()
    options.vocab_only = True
    model = llama_cpp.llama_model_load_from_file(bytes(locate_gguf(MODEL, Path())), options)
    vocab = llama_cpp.llama_model_get_vocab(model)
    grammars, tokenizer = Grammars(vocab, [llama_cpp.llama_vocab_eos(vocab)]), lltokenizer_from_vocab(vocab)

    def ours(schema):
        try:
            return grammars.matcher(Constraint(Json(schema))) is not None
        except RequestError:
            return False

    def defaults(schema):
        grammar = llguidance.LLMatcher.grammar_from_json_schema(json.dumps(schema))
        return not llguidance.LLMatcher(tokenizer, grammar, log_level=0).is_error()

    schemas = list(read_schemas(folder))
    measure("llguidance", defaults, schemas)
    measure("streamkit", ours, schemas)


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)

"""Prints streamkit beside whichever peers are installed. It takes about a quarter of an hour.

    python benchmarks/compare.py [--llama-server PATH] [--litellm PATH] [--dynamo-python PATH]

llama-server and litellm are also found on the PATH, and vLLM, SGLang and Dynamo in this Python.
"""

import argparse
import subprocess
import sys
from pathlib import Path

PEERS = {
    "parsing": [],
    "protocols": [],
    "relay": ["--dynamo-python", "--litellm"],
    "engine": ["--llama-server"],
    "embeddings": ["--llama-server"],
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for flag in sorted({flag for flags in PEERS.values() for flag in flags}):
        parser.add_argument(flag, dest=flag, metavar="PATH")
    paths = vars(parser.parse_args())
    for name, flags in PEERS.items():
        print(f"\n== {name}", flush=True)
        options = [f"{flag}={paths[flag]}" for flag in flags if paths[flag]]
        subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py"), *options], check=False)

"""One run of a llama.cpp command-line program for each choice."""

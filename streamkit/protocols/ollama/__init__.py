"""Ollama: generation and listings. Its embedding routes are in `protocols.embeddings`."""

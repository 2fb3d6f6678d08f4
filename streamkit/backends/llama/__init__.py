"""The in-process engine, on the low-level API of llama-cpp-python."""

"""Turns a safetensors checkpoint into a GGUF file, with numpy alone."""

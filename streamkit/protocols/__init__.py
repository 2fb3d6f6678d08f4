"""Wire formats, one module each. Nothing here does I/O."""

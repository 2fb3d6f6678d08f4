def inspect() -> None:
    pass  # STAND-IN

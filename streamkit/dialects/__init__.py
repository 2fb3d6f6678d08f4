"""How models spell prompts, reasoning and tool calls. Nothing here does I/O."""

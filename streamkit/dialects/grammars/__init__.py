"""Patterns for what a model may write, from the descriptions that the parsers read."""

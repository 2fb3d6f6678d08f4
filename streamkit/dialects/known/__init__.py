"""The dialects that have names, as data."""

"""The vocabulary that every other layer shares: requests, events, operators and errors."""

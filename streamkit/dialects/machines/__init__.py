"""Synchronous machines that turn a model's raw text into events.

Each is a `Scanner`: a generator that reads as plain sequential code and yields whenever it needs
more text. Every decision depends on the text alone, never on where it was cut.

    reasoning, channels   the frame of a turn; `drafts` watches for calls in an unclosed block
    calls                 finds calls in content, as its `layout` describes them
    *_arguments           one per kind of arguments, each writing JSON
    gate                  limits, holds and checks finished calls
"""

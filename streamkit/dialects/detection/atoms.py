"""Compares texts by markers and words, so that `<tool>` and `<think>` have nothing in common."""

import re

MARKER = re.compile(r"<[^<>\s]+>|\[/?[A-Z][A-Z_ ]*\]|◁[^◁▷\s]+▷")
_ATOM = re.compile(rf"{MARKER.pattern}|<[^\s<>=\"{{]*|\w+|.", re.DOTALL)
_BOUNDARY = re.compile(r">\s*")
_OPPOSITES = [("START", "END"), ("start", "end"), ("BEGIN", "END"), ("begin", "end"), ("prefix", "suffix")]


def atoms(text: str) -> list[str]:
    return _ATOM.findall(text)


def common_prefix(*texts: str) -> str:
    return "".join(_shared([atoms(text) for text in texts]))


def common_suffix(*texts: str) -> str:
    return "".join(reversed(_shared([atoms(text)[::-1] for text in texts])))


def split_joint(before: str, joint: str, after: str) -> tuple[str, str, str]:
    """Split the text between two items of a list: the end of one, a separator, the start of the next.

    `before` precedes the first item, and `after` follows the last.
    """
    end = len(common_prefix(joint, after))
    start = len(joint) - len(common_suffix(before, joint))
    if start < end:  # Either item could own the overlap, so cut it where a tag ends.
        cuts = (tag.end() for tag in _BOUNDARY.finditer(joint))
        start = end = next((cut for cut in cuts if start <= cut <= end), end)
    return joint[:end], joint[end:start], joint[start:]


def closers_of(marker: str) -> list[str]:
    """The usual ways to close what a marker opens."""
    slashed = [marker[:cut] + "/" + marker[cut:] for cut in (1, 2)]
    return slashed + [marker.replace(opens, closes) for opens, closes in _OPPOSITES if opens in marker]


def _shared(sequences: list[list[str]]) -> list[str]:
    shared = []
    for column in zip(*sequences, strict=False):
        if len(set(column)) > 1:
            break
        shared.append(column[0])
    return shared

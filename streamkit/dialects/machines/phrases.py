"""Recognises spellings with holes, whatever whitespace lies between their tags."""

import re
import string
from collections.abc import Iterable
from functools import cached_property
from typing import Generic, Literal, TypeVar

from streamkit.core.dialect import split_holes

T = TypeVar("T")

WORD_LIMIT = 256
"""The longest name or key."""
SPACE = re.compile(r"\s{0,1024}")

_IN_NAMES = frozenset(string.ascii_letters + "_-.")
_TAG = re.compile(r'[^\w"{}].{2}')
_JOINTS = re.compile(
    r"""\s+
    | (?<=>)(?=<)                           # between two tags
    | (?<=[\w>\]])(?=\[\s*(?:\{|$))         # before the bracket that opens an array
    | (?<=\[)(?=\{) | (?<=[{,])(?=") | (?<=":)
    | (?<=^[\]})])(?=[^<]|<[\w/|｜])        # after a closing bracket
    """,
    re.VERBOSE,
)


def pieces(literal: str) -> list[str]:
    """The parts of some literal text between which whitespace may come and go."""
    return [piece for piece in _JOINTS.split(literal) if piece]


def tags(*spellings: str) -> list[str]:
    """The pieces that are distinctive enough to be recognised on their own."""
    literals = (literal for spelling in spellings for literal in split_holes(spelling)[::2])
    return [piece for text in literals for piece in pieces(text) if _TAG.match(piece)]


def first_piece(spelling: str) -> str:
    return next(iter(pieces(split_holes(spelling)[0])), "")


class Phrases(Generic[T]):
    """A tree of spellings, each with a meaning. Longer text beats shorter, and text beats a hole."""

    def __init__(self, meanings: Iterable[tuple[str, T]] = ()) -> None:
        self.meaning: T | None = None
        self.leaf = True
        self._literals: dict[str, Phrases[T]] = {}
        self._holes: dict[str, Phrases[T]] = {}
        for spelling, meaning in meanings:
            if spelling.strip():
                self._add(spelling, meaning)

    def _add(self, spelling: str, meaning: T) -> None:
        steps = [
            (position % 2, step)
            for position, part in enumerate(split_holes(spelling))
            for step in ([part[1:-1]] if position % 2 else pieces(part))
        ]
        if re.fullmatch(r"\w+\n", spelling):  # A label such as "all\n" must not match "allow".
            steps[-1] = (0, steps[-1][1] + "\n")
        node = self
        for is_hole, step in steps:
            node.leaf = False
            node = (node._holes if is_hole else node._literals).setdefault(step, Phrases())
        if node.meaning is None:
            node.meaning = meaning

    def step(
        self, text: str, at: int, final: bool
    ) -> "tuple[Phrases[T], str, int, int] | Literal['wait'] | None":
        """The next node, the hole that led there if any, and the span read. None is a mismatch."""
        if text[at : at + 1].isspace():
            at = SPACE.match(text, at).end()  # type: ignore[union-attr]
        left = len(text) - at
        if not left:
            return None if final else "wait"
        for literal, node in self._longest_first:
            if text.startswith(literal, at):
                return node, "", at, at + len(literal)
            if left < len(literal) and not final and literal.startswith(text[at:]):
                return "wait"
        for hole, filling, node in self._fillings:
            if match := filling.match(text, at):
                return "wait" if match.end() == len(text) and not final else (node, hole, at, match.end(1))
        return None

    @cached_property
    def _longest_first(self) -> "list[tuple[str, Phrases[T]]]":
        return sorted(self._literals.items(), key=lambda item: -len(item[0]))

    @cached_property
    def _fillings(self) -> "list[tuple[str, re.Pattern[str], Phrases[T]]]":
        return [(hole, node._filling_before(hole), node) for hole, node in self._holes.items()]

    def _filling_before(self, hole: str) -> re.Pattern[str]:
        """Its group is what fills the hole that leads here."""
        ends, joints = {literal[0] for literal in self._literals}, []
        for literal, node in self._literals.items():
            if _IN_NAMES.issuperset(literal) and (index := node._holes.get("index")):
                joints.append(re.escape(literal))
                ends = ends - {literal[0]} | {after[0] for after in index._literals} - _IN_NAMES
        never = r"\n<>" if hole == "key" else r"""\s<>\[\](){}"'`=,;|"""
        never += re.escape("".join(sorted(end for end in ends if not end.isalnum())))
        word = f"[^{never}]{{1,{WORD_LIMIT}}}"
        if joints:  # In `write_file_0`, only the last underscore ends the name.
            return re.compile(rf"(?!/)({word}(?=(?:{'|'.join(joints)})\d)|{word})(?:{word})?")
        return re.compile(f"(?!/)({word})")


def any_of(*spellings: str) -> Phrases[str]:
    """Phrases that mean themselves."""
    return Phrases((spelling, spelling) for spelling in spellings)

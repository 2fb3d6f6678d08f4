"""Rearranges a conversation into one that its template accepts, losing no instruction."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from streamkit.core.dialect import CallDialect
from streamkit.core.request import Message
from streamkit.dialects.ids import conforming_id
from streamkit.dialects.templates.habits import Habits

Exchange = tuple[Message, list[Message]]
"""A message, and the tool results that follow it."""


def fit_conversation(messages: Sequence[Message], habits: Habits) -> list[Message]:
    """Nothing here depends on later messages, so a longer conversation keeps the same prefix."""
    fitted = _place_instructions(messages, habits)
    if not habits.parallel_calls:
        fitted = list(_one_call_per_turn(fitted))
    return _alternate(fitted) if habits.alternates else fitted


def with_instruction(messages: Sequence[Message], instruction: str) -> list[Message]:
    """Add to the system prompt, or make one."""
    if _is_instruction(messages[0]):
        return [join([messages[0], Message("system", instruction)]), *messages[1:]]
    return [Message("system", instruction), *messages]


def match_results(messages: Sequence[Message]) -> list[Message]:
    """Put results in the order of their calls, and name them: many templates show no ids."""
    matched: list[Message] = []
    for message, results in _exchanges(messages):
        if len(results) == len(message.calls) and not _ids_pair_up(message, results):
            ids = [f"call_{len(matched)}_{place}" for place in range(len(results))]
            calls = (call.replace(id=id) for call, id in zip(message.calls, ids, strict=True))
            message = message.replace(calls=tuple(calls))
            results = [result.replace(call_id=id) for result, id in zip(results, ids, strict=True)]
        places = {call.id: place for place, call in enumerate(message.calls)}
        names = {call.id: call.name for call in message.calls}
        results.sort(key=lambda result: places.get(result.call_id or "", len(places)))
        matched.append(message)
        matched += (result.replace(name=result.name or names.get(result.call_id or "")) for result in results)
    return matched


def conform_ids(messages: Sequence[Message], dialect: CallDialect) -> list[Message]:
    """Give calls the ids that this model would have written, and keep their results matched."""
    positions = itertools.count()
    ids: dict[str, str] = {}
    conforming = []
    for message in messages:
        if message.calls:
            calls = tuple(
                call.replace(id=conforming_id(dialect, call.id, call.name, next(positions)))
                for call in message.calls
            )
            ids |= {old.id: new.id for old, new in zip(message.calls, calls, strict=True)}
            message = message.replace(calls=calls)
        elif message.role == "tool":
            old = message.call_id or ""
            message = message.replace(
                call_id=ids.get(old) or conforming_id(dialect, old, message.name or "", 0)
            )
        conforming.append(message)
    return conforming


def join(messages: Sequence[Message]) -> Message:
    """Several messages as one, in the role of the first."""
    if len(messages) == 1:
        return messages[0]
    images = [part for message in messages for part in message.parts if not isinstance(part, str)]
    text = _paragraphs(message.text for message in messages)
    return messages[0].replace(
        content=(text, *images) if images else text,
        reasoning=_paragraphs(message.reasoning for message in messages),
        calls=tuple(call for message in messages for call in message.calls),
    )


def _paragraphs(texts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, texts))


def _exchanges(messages: Iterable[Message]) -> list[Exchange]:
    exchanges: list[Exchange] = []
    for message in messages:
        if message.role == "tool" and exchanges:
            exchanges[-1][1].append(message)
        else:
            exchanges.append((message, []))
    return exchanges


def _ids_pair_up(message: Message, results: Sequence[Message]) -> bool:
    """If ids are missing or repeated, only their order matches results to calls."""
    ids = {call.id for call in message.calls}
    return len(ids) == len(message.calls) and ids == {result.call_id for result in results}


def _is_instruction(message: Message) -> bool:
    return message.role in ("system", "developer")


def _place_instructions(messages: Sequence[Message], habits: Habits) -> list[Message]:
    opening = list(itertools.takewhile(_is_instruction, messages))
    late_role = "system" if habits.system and habits.late_system else "user"
    rest = [
        message.replace(role=late_role) if _is_instruction(message) else message
        for message in messages[len(opening) :]
    ]
    if not opening:
        return rest
    if habits.system:
        return [join(opening).replace(role="system"), *rest]
    if rest and rest[0].role == "user":
        opening.append(rest.pop(0))
    return [join(opening).replace(role="user"), *rest]


def _one_call_per_turn(messages: Sequence[Message]) -> Iterator[Message]:
    for message, results in _exchanges(messages):
        yield message.replace(calls=message.calls[:1])
        answered = 0
        for previous, call in itertools.pairwise(message.calls):
            while answered < len(results) and results[answered].call_id == previous.id:
                yield results[answered]
                answered += 1
            yield Message("assistant", calls=(call,))
        yield from results[answered:]


def _alternate(messages: Sequence[Message]) -> list[Message]:
    """Join neighbours, and fill in a missing turn with a space. Calls and results count as no turn."""
    spoken = (message for message in messages if message.role != "assistant" or message.text or message.calls)
    alternating: list[Message] = []
    previous = "assistant"
    for role, group in itertools.groupby(spoken, key=lambda message: message.role):
        if role in ("system", "tool"):
            alternating += group
            continue
        message = join(list(group))
        if role == previous:
            alternating.append(Message("user" if role == "assistant" else "assistant", " "))
        alternating.append(message)
        previous = "user" if message.calls else role
    return alternating

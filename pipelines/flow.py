"""Finds a stage that is placed where its input cannot arrive."""

import typing
from collections.abc import Iterable
from typing import Any, TypeVar

from streamkit.core.errors import ConfigError
from streamkit.pipelines.files import located
from streamkit.pipelines.options import alternatives
from streamkit.pipelines.stage import Stage


def check_flow(stages: Iterable[Stage], arriving: Any, model: str | None, wanted: Any = Any) -> Any:
    """What leaves the stages in this model's pipeline. A stage without annotations fits anywhere."""
    for stage in stages:
        if not stage.applies_to(model):
            continue
        takes, gives = stage.kind.takes, stage.kind.gives
        if not _fits(arriving, takes):
            raise ConfigError(
                f"stage {stage.name!r} takes {_name(takes)}, but {_name(arriving)} arrives there"
            )
        for branch in stage.branches:
            with located(f"inside {stage.name!r}"):
                check_flow(branch.stages, branch.takes, model, branch.gives)
        if not (isinstance(gives, TypeVar) and gives is takes):
            arriving = gives
    if not _fits(arriving, wanted):
        raise ConfigError(f"the stages end in {_name(arriving)}, but must end in {_name(wanted)}")
    return arriving


def _fits(given: Any, taken: Any) -> bool:
    return any(
        issubclass(one, other) or issubclass(other, one)
        for one in _classes(given)
        for other in _classes(taken)
    )


def _classes(annotation: Any) -> list[type]:
    kinds = [typing.get_origin(kind) or kind for kind in alternatives(annotation)]
    return [kind if isinstance(kind, type) and kind is not Any else object for kind in kinds]


def _name(annotation: Any) -> str:
    return " or ".join(kind.__name__ for kind in _classes(annotation))

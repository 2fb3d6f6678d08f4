"""Expands a TOML list of stages: shared lists, options, inner pipelines and insertions."""

import typing
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from streamkit.core.errors import ConfigError
from streamkit.core.lookup import unknown
from streamkit.core.operator import Operator
from streamkit.core.value import JsonObject
from streamkit.models.model import Model
from streamkit.pipelines.files import InsertTable, StageEntry, located
from streamkit.pipelines.options import alternatives, check_names, checked
from streamkit.pipelines.stage import Branch, Stage, StageKind, operator_types


@dataclass(frozen=True)
class Resolver:
    lists: Mapping[str, list[StageEntry]]
    used_lists: set[str]
    """Gains the name of each list that is expanded."""
    defaults: Mapping[str, JsonObject]
    """Options for every stage of a name."""
    inserts: Sequence[InsertTable] = ()
    model: str | None = None
    """The model that an enclosing entry chose."""
    expanding: tuple[str, ...] = ()

    def resolve(self, entries: Any) -> tuple[Stage, ...]:
        if not isinstance(entries, list):
            raise ConfigError(f"expected a list of stages, not {entries!r}")
        return tuple(stage for entry in entries for stage in self._expand(entry))

    def _expand(self, entry: Any) -> Iterator[Stage]:
        options = dict(entry) if isinstance(entry, dict) else {"use": entry}
        name = options.pop("use", None)
        if not isinstance(name, str):
            raise ConfigError(f"a stage is a name, or a table with `use = NAME`, not {entry!r}")
        scope = replace(self, model=options.pop("model", self.model))
        if not isinstance(scope.model, str | None):
            raise ConfigError(f"stage {name!r}: model must be a model's name, not {scope.model!r}")
        if name.startswith("@"):
            check_names(options, {})
            yield from scope._shared_list(name[1:])
            return
        kind = StageKind.named(name)
        yield from self._inserted([insert for insert in self.inserts if insert.before == name])
        with located(f"stage {name!r}"):
            stage = scope._stage(name, kind, {**self.defaults.get(name, {}), **options})
            if scope.model != self.model and not (stage.model_options or stage.branches):
                raise ConfigError(
                    "it uses no model; to insert it for some models only, list them in `models`"
                )
        yield stage
        yield from self._inserted([insert for insert in self.inserts if insert.after == name])

    def _shared_list(self, name: str) -> tuple[Stage, ...]:
        if name not in self.lists:
            raise ConfigError(unknown("stage list", name, self.lists))
        if name in self.expanding:
            raise ConfigError(f"the stage list {name!r} contains itself")
        self.used_lists.add(name)
        return replace(self, expanding=(*self.expanding, name)).resolve(self.lists[name])

    def _inserted(self, inserts: Sequence[InsertTable]) -> Iterator[Stage]:
        for insert in inserts:
            # Without this insertion, or one that wraps its own anchor would never end.
            scope = replace(
                self, inserts=[other for other in self.inserts if other is not insert], expanding=()
            )
            for stage in scope.resolve([insert.stage]):
                yield replace(stage, only_for=stage.only_for or tuple(insert.models))

    def _stage(self, name: str, kind: StageKind, options: JsonObject) -> Stage:
        parameters = {"stages" if key == "inner" else key: value for key, value in kind.parameters.items()}
        check_names(options, parameters, provided=("model", "protocol"))
        values, branches = {}, list[Branch]()
        models = {"model": self.model} if self.model and "model" in parameters else {}
        for key, value in options.items():
            parameter = parameters[key]
            wanted = alternatives(parameter.annotation)[0]
            item = (*typing.get_args(wanted), None)[0]
            if parameter.name == "inner" or _is_operator(wanted):
                branches.append(Branch(parameter.name, self.resolve(value), False, *operator_types(wanted)))
            elif _is_operator(item) and isinstance(value, list):
                branches += [Branch(key, self.resolve(each), True, *operator_types(item)) for each in value]
            elif wanted is Model:
                models[key] = str(value)
            else:
                values[key] = checked(value, parameter)
        return Stage(name, kind, values, models, tuple(branches))


def _is_operator(annotation: Any) -> bool:
    return (typing.get_origin(annotation) or annotation) is Operator

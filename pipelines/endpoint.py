"""A route, its protocol and its stages."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from streamkit.core.operator import Operator
from streamkit.models.model import Model
from streamkit.pipelines.files import located
from streamkit.pipelines.stage import Context, Stage, build_stages
from streamkit.protocols.base import WireProtocol


class Wiring(NamedTuple):
    """An endpoint's operators for one model. A run is `stages | streamed` or `stages | whole`."""

    stages: Operator[Any, Any]
    streamed: Operator[Any, bytes]
    whole: Operator[Any, Any]


@dataclass(frozen=True)
class Endpoint:
    name: str
    routes: tuple[str, ...]
    """Each a method and a path."""
    protocol: WireProtocol
    needs: Literal["generates", "embeds"]
    stages: tuple[Stage, ...]
    streamed: tuple[Stage, ...]
    whole: tuple[Stage, ...]

    def serves(self, model: Model) -> bool:
        return bool(self.stages and getattr(model.backend.profile, self.needs))

    def wire(self, model: Model, served: Iterable[Model] = ()) -> Wiring:
        """Build the operators. `served` are the other models that stages may name."""
        context = Context(model, self.protocol, {each.name: each for each in (*served, model)})
        with located(f"endpoint {self.name!r}"):
            return Wiring(*(build_stages(part, context) for part in (self.stages, self.streamed, self.whole)))

    def every_stage(self) -> Iterator[Stage]:
        pending = [*self.stages, *self.streamed, *self.whole]
        for stage in pending:
            yield stage
            pending += [inner for branch in stage.branches for inner in branch.stages]

"""What the stages need to know of one model."""

from dataclasses import dataclass, field

from streamkit.core.backend import Backend
from streamkit.core.dialect import Dialect


@dataclass(frozen=True)
class Model:
    name: str
    backend: Backend
    dialect: Dialect = field(default_factory=Dialect)

"""`streamkit pipelines`."""

from collections.abc import Iterator, Sequence

from streamkit.cli.options import ConfigOption
from streamkit.cli.terminal import printable
from streamkit.pipelines import load_endpoints
from streamkit.pipelines.stage import Stage


def pipelines(config: ConfigOption = None) -> None:
    """Check the pipelines, and draw what each route runs."""
    for endpoint in load_endpoints(config).values():
        lines = [f"{', '.join(endpoint.routes)}  ({endpoint.name})", *_draw(endpoint.stages, "  ")]
        for label, tail in (("streamed", endpoint.streamed), ("whole", endpoint.whole)):
            if tail:
                lines.append(f"  └─ {label}: {' | '.join(map(_label, tail))}")
        print(printable("\n".join(lines)), end="\n\n")


def _draw(stages: Sequence[Stage], indent: str) -> Iterator[str]:
    for stage in stages:
        yield f"{indent}│ {_label(stage)}"
        for branch in stage.branches:
            if branch.parameter != "inner":
                yield f"{indent}│   {branch.parameter}:"
            yield from _draw(branch.stages, f"{indent}│   ")


def _label(stage: Stage) -> str:
    options = {**stage.model_options, **stage.options}
    shown = ", ".join(
        f"{name}={getattr(value, '__name__', None) or repr(value)}" for name, value in options.items()
    )
    label = f"{stage.name}({shown})" if shown else stage.name
    return f"{label}  [only for {', '.join(stage.only_for)}]" if stage.only_for else label

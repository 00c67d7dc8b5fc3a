"""The `explain` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

import fieldsense
from fieldsense.cli.options import Dataset, Engine, Force, Model, Sensors, Split


def explain(
    model: Model,
    dataset: Dataset,
    out: Annotated[Path, Option(help="The HTML page to write.")],
    against: Annotated[Path | None, Option(help="A model to compare with.")] = None,
    split: Split = None,
    frames: Annotated[str | None, Option(metavar="A,B", help="The frames to show, by name.")] = None,
    class_name: Annotated[str | None, Option("--class", help="The class to explain.")] = None,
    sensors: Sensors = None,
    engine: Engine = None,
    occlusion: Annotated[
        bool, Option("--occlusion", help="Measure receptive fields by hiding every patch. Slow.")
    ] = False,
    force: Force = False,
) -> None:
    """Show what a model relies on, and where it differs from another."""
    fieldsense.explain(**locals())
    print(f"Explanation: {out.resolve()}")

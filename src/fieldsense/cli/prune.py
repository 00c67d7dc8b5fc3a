"""The `prune` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

import fieldsense
from fieldsense.cli.options import Dataset, Force, Model


def prune(
    model: Model,
    dataset: Dataset,
    out: Annotated[Path, Option(help="The model folder to write.")],
    remove: Annotated[float, Option(help="The share of the operations to remove.")] = 0.4,
    method: Annotated[str, Option(help="taylor, thesis (shortcuts keep their width) or l1.")] = "taylor",
    rounds: Annotated[int, Option(help="In how many cuts.")] = 4,
    minutes: Annotated[float | None, Option(help="Fine-tune for this long.")] = None,
    steps: Annotated[int | None, Option(help="Fine-tune for this many steps.")] = None,
    seed: Annotated[int, Option(help="Seeds the batches.")] = 0,
    config: Annotated[Path | None, Option(help="A YAML file of settings, as for train.")] = None,
    force: Force = False,
) -> None:
    """Make a model narrower and quicker. The same command resumes."""
    fieldsense.prune(**locals())

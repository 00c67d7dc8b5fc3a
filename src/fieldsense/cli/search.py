"""The `search` command."""

from pathlib import Path
from typing import Annotated

from rich.console import Console
from typer import Option

import fieldsense
from fieldsense.cli.options import Config, Dataset, Noise, Recipe, Sensors, Size, Start
from fieldsense.cli.tables import print_table
from fieldsense.reports.tables import Table, percent


def search(
    dataset: Dataset,
    out: Annotated[Path, Option(help="The folder for the trials and the best settings.")],
    trials: Annotated[int, Option(help="How many times to train.")] = 20,
    space: Annotated[Path | None, Option(help="A YAML file of the settings to vary.")] = None,
    model: Annotated[str | None, Option(help="As for train.")] = None,
    sensors: Sensors = None,
    minutes: Annotated[float | None, Option(help="Optimise each trial for this long.")] = None,
    steps: Annotated[int | None, Option(help="Optimise each trial for this many steps.")] = None,
    seed: Annotated[int, Option(help="Seeds the search and every trial.")] = 0,
    size: Size = None,
    start_from: Start = None,
    config: Config = None,
    recipe: Recipe = None,
    noise: Noise = None,
) -> None:
    """Find the settings that train best. The same command resumes."""
    found = fieldsense.search(**locals())
    names = list(found.attempts[-1].settings)
    rows = [
        [str(number), *(_text(one.settings.get(name, "-")) for name in names), percent(one.score)]
        for number, one in enumerate(found.attempts, 1)
    ]
    print_table(Table("Validation scores (%)", ["Trial", *names, "Score"], rows), Console())
    print(f"Trial {found.attempts.index(found.best) + 1} was best. Train with: --config {found.config}")


def _text(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)

"""The `baselines` command."""

from itertools import groupby
from typing import Annotated

from rich.console import Console
from typer import Option

import fieldsense
from fieldsense.cli.options import Dataset, Force, Json, Split
from fieldsense.cli.tables import print_table
from fieldsense.reports.tables import Table, percent


def baselines(
    dataset: Dataset,
    split: Split = None,
    clip_s: Annotated[float, Option("--clip", help="A clip's length in seconds.")] = 0.3,
    whole: Annotated[bool, Option("--whole", help="Take features over whole recordings.")] = False,
    json: Json = None,
    force: Force = False,
) -> None:
    """Score classical features and classifiers on a terrain data set."""
    found = fieldsense.baselines(**locals())
    rows = {name: list(own) for name, own in groupby(found.results, lambda result: result.features)}
    header = ["Features", *(result.classifier for result in next(iter(rows.values())))]
    cells = [
        [name, *(f"{percent(one.accuracy)} / {percent(one.recording_accuracy)}" for one in own)]
        for name, own in rows.items()
    ]
    title = (
        f"{found.dataset}{' (synthetic)' * found.synthetic}, {found.split} split: % per clip / per recording"
    )
    print_table(Table(title, header, cells), Console())

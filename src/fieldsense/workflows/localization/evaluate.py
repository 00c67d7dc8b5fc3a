"""`evaluate` for localisation."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from fieldsense.datasets.localization.layout import LocalizationData
from fieldsense.metrics.localization import LocalizationEvaluation
from fieldsense.runtime.folder import History
from fieldsense.scoring.localization import Navigator
from fieldsense.workflows.localization.load import load
from fieldsense.workflows.options import scored_split


def evaluate(
    model: Path | str, dataset: Path | str, split: str | None, engine: str | None, degradations: bool
) -> tuple[LocalizationEvaluation, Callable[[History], str]]:
    """The scores, and a function that makes their report."""
    data = LocalizationData(dataset)
    split = split or scored_split(data.root, data.splits)
    navigator = Navigator(load(model, engine, None, None), data, data.runs(split))
    evaluation = navigator.evaluate(str(model), split, degradations)
    return evaluation, partial(navigator.report, evaluation)

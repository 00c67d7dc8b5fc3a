"""`evaluate` for motion."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from fieldsense.datasets.motion.layout import MotionData
from fieldsense.metrics.motion import MotionEvaluation
from fieldsense.runtime.folder import History
from fieldsense.scoring.motion import Watcher
from fieldsense.scoring.motion_survey import check_flow, survey
from fieldsense.workflows.motion.load import open_model
from fieldsense.workflows.options import scored_split


def evaluate(
    model: Path | str, dataset: Path | str, split: str | None, engine: str | None, degradations: bool
) -> tuple[MotionEvaluation, Callable[[History], str]]:
    """The scores, and a function that makes their report."""
    data = MotionData(dataset)
    detector = open_model(Path(model), engine, None, description=data.description)
    split = split or scored_split(data.root, data.splits, data.runs)
    runs = data.labelled_runs(split)
    survey(data, split, runs, detector.manifest.flow == "stored")
    check_flow(detector.observer, runs)
    watcher = Watcher(detector, data, runs)
    evaluation = watcher.evaluate(str(model), split, degradations)
    return evaluation, partial(watcher.report, evaluation)

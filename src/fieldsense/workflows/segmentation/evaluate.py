"""`evaluate`: a model's scores on a labelled split."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from fieldsense.datasets.description import load_description
from fieldsense.datasets.segmentation import SegmentationData
from fieldsense.engines.variants import callers
from fieldsense.errors import InputError
from fieldsense.metrics.evaluation import Evaluation
from fieldsense.runtime.folder import History
from fieldsense.scoring.segmentation import Examiner
from fieldsense.workflows.options import scored_split
from fieldsense.workflows.segmentation.load import chosen_sensors, open_model

log = logging.getLogger(__name__)


def evaluate(
    model: Path | str,
    dataset: Path | str,
    split: str | None,
    sensors: str | Sequence[str] | None,
    engine: str | None,
    flip: bool,
    scales: Sequence[float],
    degradations: bool,
) -> tuple[Evaluation, Callable[[History], str]]:
    """The scores, and a function that makes their report."""
    if not scales or not all(0.25 <= scale <= 4 for scale in scales):
        raise InputError("--scales must be from 0.25 to 4, as in --scales 0.75,1,1.25.")
    examiner, split = open_examiner(model, dataset, split, sensors, engine, flip, scales)
    evaluation = examiner.evaluate(str(model), split, degradations)
    return evaluation, partial(examiner.report, evaluation)


def open_examiner(
    model: Path | str,
    dataset: Path | str,
    split: str | None,
    sensors: str | Sequence[str] | None,
    engine: str | None,
    flip: bool = False,
    scales: Sequence[float] = (1,),
) -> tuple[Examiner, str]:
    """A model with the checked frames of a split, and that split's name."""
    description = load_description(dataset)
    segmenter = open_model(Path(model), engine, None, callers(), description=description)
    data = SegmentationData(dataset, chosen_sensors(segmenter, sensors))
    if data.derived:
        raise InputError(
            f"{model} learnt from files of {data.derived[-1].name}, which {data.root} would have to compute. "
            f"Write them with `fieldsense prepare --sensors {','.join(data.inputs)}`, and give the result."
        )
    split = split or scored_split(data.root, data.splits, data.frames)
    frames = data.frames(split)
    for note in data.skipped(split).notes:
        log.warning(note)
    if not frames:
        raise InputError(f"{data.root / split} has no labelled frame. Choose another --split.")
    data.survey(frames)
    return Examiner(segmenter, data, frames, flip, scales), split

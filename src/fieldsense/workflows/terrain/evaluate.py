"""`evaluate` for terrain."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

from fieldsense.datasets.layout import SPLITS
from fieldsense.datasets.terrain.layout import TerrainData
from fieldsense.datasets.terrain.noise import noise_files
from fieldsense.datasets.terrain.stretches import read_split
from fieldsense.engines.variants import callers
from fieldsense.errors import InputError
from fieldsense.metrics.terrain import TerrainEvaluation
from fieldsense.runtime.folder import History
from fieldsense.scoring.terrain import Listener
from fieldsense.streams.folders import audio_files
from fieldsense.workflows.options import scored_split
from fieldsense.workflows.terrain.load import load

log = logging.getLogger(__name__)


def evaluate(
    model: Path | str,
    dataset: Path | str,
    split: str | None,
    engine: str | None,
    noise: Path | str | None,
    degradations: bool,
) -> tuple[TerrainEvaluation, Callable[[History], str]]:
    """The scores, and a function that makes their report."""
    classifier, data = load(model, engine, None), TerrainData(dataset)
    classifier.graph.callers = callers()
    if noise and not degradations:
        raise InputError("--no-degradations leaves out the table that --noise is for. Give one of them.")
    if noise:
        noise_files(Path(noise))
        made = classifier.manifest.training
        if (used := made and made.config["noise"]["folder"]) and Path(used).resolve() == Path(
            noise
        ).resolve():
            log.warning(
                "%s trained against %s, so the table will flatter it. Give other recordings.", model, noise
            )
    split = heard_split(data, split)
    listener = Listener(classifier, read_split(data, split, classifier.classes, classifier.manifest.clip_s))
    evaluation, answers = listener.evaluate(str(model), data, split)
    if degradations:
        evaluation = listener.with_degradations(evaluation, Path(noise) if noise else None)
    return evaluation, partial(listener.report, evaluation, answers)


def heard_split(data: TerrainData, asked: str | None) -> str:
    return asked or scored_split(data.root, [name for name in SPLITS if audio_files(data.root / name)])

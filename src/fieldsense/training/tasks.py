"""The tasks that can be trained."""

from pathlib import Path
from typing import Any

from fieldsense.errors import InputError
from fieldsense.formats.documents import suggestion
from fieldsense.networks.registry import LOCALIZATION
from fieldsense.runtime.folder import read_manifest
from fieldsense.training.localization.mapping import MappingTask
from fieldsense.training.localization.task import RegressionTask
from fieldsense.training.motion.task import MotionTask
from fieldsense.training.segmentation.task import SegmentationTask
from fieldsense.training.terrain.task import TerrainTask

_TASKS = {"segmentation": SegmentationTask, "terrain": TerrainTask, "motion": MotionTask}


def task_type(task: str, model: str | None, start: Path | str | None) -> Any:
    """The class that meets `Task`. Localisation has one that maps, and one that learns."""
    if task in _TASKS:
        return _TASKS[task]
    if start and not model and (manifest := read_manifest(Path(start))).task == task:
        model = manifest.architecture.name
    if model and model not in LOCALIZATION:
        raise InputError(f"There is no model named {model}. {suggestion(model, LOCALIZATION)}")
    return MappingTask if model in (None, "fast") else RegressionTask

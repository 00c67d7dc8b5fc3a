"""The tasks that can be trained."""

from typing import Any

from fieldsense.training.motion.task import MotionTask
from fieldsense.training.segmentation.task import SegmentationTask
from fieldsense.training.terrain.task import TerrainTask

TASKS: dict[str, Any] = {"segmentation": SegmentationTask, "terrain": TerrainTask, "motion": MotionTask}

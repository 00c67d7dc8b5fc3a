"""The tasks that can be trained."""

from fieldsense.training.segmentation.task import SegmentationTask

TASKS = {"segmentation": SegmentationTask}

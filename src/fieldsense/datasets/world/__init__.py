"""A generated forest trail whose images, depth, labels and poses agree exactly, and its wheel sounds."""

from fieldsense.datasets.world.materials import CLASSES
from fieldsense.datasets.world.rendering import View, World
from fieldsense.datasets.world.writing import (
    write_localization,
    write_motion,
    write_segmentation,
    write_terrain,
)

__all__ = [
    "CLASSES",
    "View",
    "World",
    "write_localization",
    "write_motion",
    "write_segmentation",
    "write_terrain",
]

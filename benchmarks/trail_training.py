"""The robot's camera, and the model that benchmarks.trail drives with."""

from pathlib import Path

import numpy as np

import fieldsense
from fieldsense.datasets.world import CLASSES
from fieldsense.datasets.world.course import Course
from fieldsense.datasets.world.exposure import dazzled, dimmed
from fieldsense.formats.documents import write_yaml
from fieldsense.formats.images import write_exactly
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import mounted_pose

MOUNT = mounted_pose((0.2, 0, 1.0), 0, 0.3)
CAMERA = Camera(fx=80, fy=80, cx=63.5, cy=47.5, size=(128, 96), base_from_camera=MOUNT.tolist())

_SEEDS = {"train": range(50), "val": range(50, 52)}
_FRAMES, _STEP_M = 40, 1.5
_LIGHT = (None, dazzled, None, dimmed, None)


def train(data: Path, model: Path, steps: int) -> None:
    """`fast` on RGB and NIR. The ground is flat, so depth could not find the trail while RGB is blind."""
    if not (data / "dataset.yaml").exists():
        for split, seeds in _SEEDS.items():
            for seed in seeds:
                _write_course(data / split, seed)
        description = {"task": "segmentation", "synthetic": True, "classes": list(CLASSES), "colors": CLASSES}
        write_yaml(data / "dataset.yaml", description, "Generated courses")
    fieldsense.train(data, model, sensors="rgb,nir", steps=steps, config={"batch_size": 8})


def _write_course(folder: Path, seed: int) -> None:
    course, rng = Course(seed, _FRAMES * _STEP_M), np.random.default_rng(seed)
    for number in range(_FRAMES):
        x = number * _STEP_M
        y, slope = course.trail.centre(x)
        aside, yaw, pitch, roll = rng.uniform(-1, 1, 4) * (0.6, 0.35, 0.03, 0.03)
        view = course.render(
            mounted_pose((x, y + aside, 1.0), np.arctan(slope) + yaw, 0.3 + pitch, roll), CAMERA
        )
        view = spoil(view, rng) if (spoil := _LIGHT[number % len(_LIGHT)]) else view
        for name in "rgb", "nir", "labels":
            write_exactly(folder / name, f"{seed * _FRAMES + number:06d}", np.atleast_3d(getattr(view, name)))

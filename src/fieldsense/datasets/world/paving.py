"""A trail whose surface changes every few metres, and a drive over it with the sound to match."""

from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.world.materials import Material
from fieldsense.datasets.world.rendering import View, World
from fieldsense.datasets.world.solids import Singles
from fieldsense.datasets.world.wheels import RATE, SURFACES, wheel_sound
from fieldsense.datasets.world.writing import _DEPTH_SCALE, _LIGHT, _camera, _write_view
from fieldsense.formats.audio import write_audio
from fieldsense.formats.documents import write_yaml
from fieldsense.formats.masks import UNKNOWN
from fieldsense.formats.trajectories import write_tum
from fieldsense.geometry.poses import Pose, mounted_pose

PAVING = {
    "trail": Material.DIRT,
    "grass": Material.GRASS,
    "gravel": Material.STONE,
    "planks": Material.DEADWOOD,
}
BASE_FROM_CAMERA = mounted_pose((0.3, 0.05, 1.0), 0, 0.25)

_LENGTHS_M, _ROUNDS = (4, 9), 64
_POSE_HZ, _SPEED = 50, 0.8
_STOP_EVERY_S, _STOP_S = 30, 3
_EPOCH_S = 1_700_000_000


class PavedWorld(World):
    """Each round of stretches has every surface once, in any order. Grass lies beside them all."""

    def __init__(self, seed: int = 0) -> None:
        super().__init__(seed)
        rng = np.random.default_rng([seed, 2])
        self._paving = np.concatenate([rng.permutation(list(PAVING.values())) for _ in range(_ROUNDS)])
        self._ends_m = rng.uniform(*_LENGTHS_M, len(self._paving)).cumsum()

    def surfaces(self, points: Singles) -> NDArray[np.uint8]:
        """Positions in SURFACES of (3, N) points on the ground."""
        table = np.zeros(len(Material), np.uint8)
        table[list(PAVING.values())] = [list(SURFACES).index(name) for name in PAVING]
        return table[self._floor(points)]

    def true_labels(self, view: View) -> NDArray[np.uint8]:
        """Of all the ground in view. The sky and what stands on the ground are unknown."""
        ground = (view.depth_m > 0) & (np.abs(view.points[..., 2]) < 1e-3)
        labels = np.full(ground.shape, UNKNOWN, np.uint8)
        labels[ground] = self.surfaces(view.points[ground].T)
        return labels

    def _floor(self, points: Singles) -> NDArray[np.intp]:
        x, y, _ = points
        wavy = x + 0.3 * np.sin(1.3 * y) + 0.05 * np.sin(11 * y)
        paving = self._paving[np.searchsorted(self._ends_m, wavy % self._ends_m[-1]) % len(self._paving)]
        return np.where(super()._floor(points) == Material.DIRT, paving, Material.GRASS)


def write_drive(
    root: Path,
    truth: Path,
    seed: int = 0,
    seconds: int = 150,
    start_x: float = 0.0,
    size: tuple[int, int] = (256, 192),
    every_s: float = 1.0,
) -> None:
    """Write a drive at `root` as `extract` would, and at `truth` a test split of its true labels."""
    world, camera, rng = PavedWorld(seed), _camera(size), np.random.default_rng([seed, 3])
    camera = camera.model_copy(update={"base_from_camera": tuple(map(tuple, BASE_FROM_CAMERA.tolist()))})
    times = np.arange(seconds * _POSE_HZ) / _POSE_HZ
    moving = times % _STOP_EVERY_S < _STOP_EVERY_S - _STOP_S
    rolled = world.trail.drive(int(moving.sum()) + 1, _SPEED / _POSE_HZ, start_x)
    bases = np.array([_on_the_ground(pose) for pose in rolled])[moving.cumsum() - moving]
    poses = bases @ BASE_FROM_CAMERA
    write_tum(root / "train" / "poses.txt", dict(zip((_EPOCH_S + times).tolist(), poses, strict=True)))

    under = [list(SURFACES)[position] for position in world.surfaces(bases[:, :3, 3].T)]
    heard = groupby(name if rolling else None for name, rolling in zip(under, moving, strict=True))
    legs = [(name, len(list(alike)) / _POSE_HZ) for name, alike in heard]
    write_audio(root / "train" / "audio" / f"{_EPOCH_S:.6f}.flac", wheel_sound(legs, rng, _SPEED), RATE)

    for number, index in enumerate(range(0, len(times), round(every_s * _POSE_HZ))):
        view, name = world.render(poses[index], camera), f"{_EPOCH_S + times[index]:.6f}"
        labels, spoil = world.true_labels(view), _LIGHT[number % len(_LIGHT)]
        view = spoil(view, rng) if spoil else view
        _write_view(root / "train", name, view, {})
        _write_view(truth / "test", name, view, {"labels": labels})
    description = {
        "task": "segmentation",
        "synthetic": True,
        "sensors": {"depth": {"scale": _DEPTH_SCALE}},
        "camera": camera.model_dump(mode="json", exclude_defaults=True),
        "base_frame": "base_footprint",
    }
    write_yaml(root / "dataset.yaml", description, "A generated drive")
    write_yaml(truth / "dataset.yaml", description | {"classes": list(SURFACES)}, "Its true surfaces")


def _on_the_ground(world_from_camera: Pose) -> Pose:
    """The level base frame under a camera of `Trail.drive`, heading as that looks."""
    cos, sin = world_from_camera[:2, 2] / np.linalg.norm(world_from_camera[:2, 2])
    base = np.eye(4)
    base[:2, :2], base[:2, 3] = [[cos, -sin], [sin, cos]], world_from_camera[:2, 3]
    return base

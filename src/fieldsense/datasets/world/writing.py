"""The world as a data set on disk."""

from collections.abc import Iterator, Mapping
from itertools import accumulate, product
from pathlib import Path
from types import MappingProxyType

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.world.carts import exact_flow, place_carts
from fieldsense.datasets.world.exposure import dazzled, dimmed
from fieldsense.datasets.world.materials import CLASSES
from fieldsense.datasets.world.rendering import RANGE_M, View, World
from fieldsense.datasets.world.solids import Floats
from fieldsense.datasets.world.wheels import RATE, SURFACES, wheel_sound
from fieldsense.formats.audio import write_audio
from fieldsense.formats.documents import write_yaml
from fieldsense.formats.images import write_exactly
from fieldsense.formats.outputs import write_atomically
from fieldsense.formats.trajectories import write_tum
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import Pose
from fieldsense.sensors.sound import SILENCE

_FRAMES = MappingProxyType({"train": 160, "val": 24, "test": 40})
_RECORDINGS = MappingProxyType({"train": 16, "val": 2, "test": 4})
_SEQUENCES = MappingProxyType({"train": 60, "val": 6, "test": 16})
_PASSES = MappingProxyType({"train": 3, "test": 2})
_ASIDE_M = 0.3
_FRAME_S, _DRIVES_APART_M = 0.1, 4
_DEPTH_SCALE = 0.001
# In a fixed cycle, so that even a small split has its share of bad light.
_LIGHT = (None, dazzled, None, dimmed, None)


def write_segmentation(
    root: Path, seed: int = 0, frames: Mapping[str, int] = _FRAMES, size: tuple[int, int] = (256, 192)
) -> Path:
    """Write a segmentation data set of `frames` per split and `size` (width, height), and return `root`.

    The splits are stretches of one trail, out of each other's sight. `dataset.yaml` comes last, so a folder
    that has it is complete.
    """
    camera, world, rng, start_x = _camera(size), World(seed), np.random.default_rng(seed), 0.0
    (root / "dataset.yaml").unlink(missing_ok=True)
    for split, count in frames.items():
        poses = world.trail.drive(count, start_x=start_x)
        for stamp, pose in enumerate(poses):
            view, spoil = world.render(pose, camera), _LIGHT[stamp % len(_LIGHT)]
            view = spoil(view, rng) if spoil else view
            _write_view(root / split, f"{stamp:06d}", view, {"nir": view.nir, "labels": view.labels})
            start_x = pose[0, 3] + 2 * RANGE_M
        write_tum(root / split / "poses.txt", dict(enumerate(poses)))
    description = {
        "task": "segmentation",
        "synthetic": True,
        "classes": list(CLASSES),
        "colors": CLASSES,
        "sensors": {"rgb": {}, "nir": {}, "depth": {"scale": _DEPTH_SCALE}},
        "camera": camera.model_dump(mode="json", exclude_defaults=True),
    }
    write_yaml(root / "dataset.yaml", description, "A generated forest trail")
    return root


def _write_view(folder: Path, name: str, view: View, others: Mapping[str, NDArray[np.uint8]]) -> None:
    images = {"rgb": view.rgb, "depth": np.rint(view.depth_m / _DEPTH_SCALE).astype(np.uint16), **others}
    for kind, image in images.items():
        write_exactly(folder / kind, name, np.atleast_3d(image))


def write_terrain(root: Path, seed: int = 0, recordings: Mapping[str, int] = _RECORDINGS) -> Path:
    """Write a terrain data set, with this many recordings of each surface per split, and return `root`.

    Each split also has a drive over every surface, with stops, that a track labels.
    """
    rng = np.random.default_rng(seed)
    (root / "dataset.yaml").unlink(missing_ok=True)
    for split, count in recordings.items():
        for name, number in product(SURFACES, range(count)):
            write_audio(root / split / name / f"{number:02d}.flac", wheel_sound([(name, 4)], rng), RATE)
        legs = [
            (name, int(rng.integers(3, 7)))
            for name in [None, *rng.permutation(list(SURFACES)).tolist(), None]
        ]
        write_audio(root / split / "drive.flac", wheel_sound(legs, rng), RATE)
        ends = accumulate(seconds for _, seconds in legs)
        lines = (
            f"{end - seconds}\t{end}\t{name or SILENCE}\n"
            for (name, seconds), end in zip(legs, ends, strict=True)
        )
        write_atomically(root / split / "drive.txt", "".join(lines).encode())
    colors = {name: surface.color for name, surface in SURFACES.items()}
    description = {"task": "terrain", "synthetic": True, "classes": list(SURFACES), "colors": colors}
    write_yaml(root / "dataset.yaml", description, "Generated wheel sounds")
    return root


def drive_past_carts(
    world: World, start_x: float, frames: int, camera: Camera, rng: np.random.Generator
) -> Iterator[tuple[Pose, View, NDArray[np.bool_], Floats | None]]:
    """Each frame's pose, view, moving pixels and exact flow to the one before, at 10 Hz and about 0.9 m/s."""
    carts, previous = place_carts(world.trail, start_x, rng), None
    for pose in world.trail.drive(frames, rng.uniform(0.6, 1.2) * _FRAME_S, start_x):
        view = world.render(pose, camera, carts)
        moved = np.vstack([carts.velocity * _FRAME_S, np.zeros(3)])[view.carts]
        yield (
            pose,
            view,
            np.asarray(moved.any(axis=2)),
            None if previous is None else exact_flow(view.points, moved, camera, previous),
        )
        carts, previous = carts.after(_FRAME_S), pose


def write_motion(
    root: Path,
    seed: int = 0,
    sequences: Mapping[str, int] = _SEQUENCES,
    size: tuple[int, int] = (256, 192),
    frames: int = 6,
) -> Path:
    """Write a motion data set, with this many short drives per split, and return `root`."""
    camera, world, rng = _camera(size), World(seed), np.random.default_rng(seed)
    (root / "dataset.yaml").unlink(missing_ok=True)
    start_x = 0.0
    for split, count in sequences.items():
        for folder in (root / split / f"{split}-{number:03d}" for number in range(count)):
            poses = {}
            for stamp, (pose, view, moving, _) in enumerate(
                drive_past_carts(world, start_x, frames, camera, rng)
            ):
                labels = np.where(view.carts < 0, view.labels, len(CLASSES)).astype(np.uint8)
                _write_view(folder, f"{stamp:06d}", view, {"labels": labels, "motion": moving.view(np.uint8)})
                poses[stamp] = pose
            write_tum(folder / "poses.txt", poses)
            start_x += _DRIVES_APART_M
        start_x += RANGE_M
    _describe(root, "motion", CLASSES | {"cart": "#b04fe0"}, camera, "Generated carts on a forest trail")
    return root


def write_localization(
    root: Path,
    seed: int = 0,
    passes: Mapping[str, int] = _PASSES,
    size: tuple[int, int] = (320, 240),
    frames: int = 40,
    step_m: float = 0.25,
) -> Path:
    """Write a localisation data set, with this many passes of `frames` per split, and return `root`.

    All cover one stretch of the trail. Each keeps to a line of its own, and turns and rocks in its own way.
    """
    camera, world, rng = _camera(size), World(seed), np.random.default_rng(seed)
    (root / "dataset.yaml").unlink(missing_ok=True)
    # Interleaved, so that each split's passes spread over the trail's width.
    order = sorted(((n + 0.5) / count, split, n) for split, count in passes.items() for n in range(count))
    for (_, split, number), left_m in zip(order, np.linspace(-_ASIDE_M, _ASIDE_M, len(order)), strict=True):
        folder = root / split / f"{split}-{number:02d}"
        poses = world.trail.drive(frames, step_m, rng.uniform(0, step_m), left_m, rng.uniform(0, 2 * np.pi))
        for stamp, pose in enumerate(poses):
            view = world.render(pose, camera)
            _write_view(folder, f"{stamp:06d}", view, {"labels": view.labels})
        write_tum(folder / "poses.txt", dict(enumerate(poses)))
    _describe(root, "localization", CLASSES, camera, "Generated passes over a forest trail")
    return root


def _describe(root: Path, task: str, colors: Mapping[str, str], camera: Camera, title: str) -> None:
    description = {"task": task, "synthetic": True, "classes": list(colors), "colors": colors}
    sensing = {
        "sensors": {"depth": {"scale": _DEPTH_SCALE}},
        "camera": camera.model_dump(mode="json", exclude_defaults=True),
    }
    write_yaml(root / "dataset.yaml", description | sensing, title)


def _camera(size: tuple[int, int]) -> Camera:
    width, height = size
    return Camera(fx=0.7 * width, fy=0.7 * width, cx=(width - 1) / 2, cy=(height - 1) / 2, size=size)

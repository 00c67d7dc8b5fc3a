"""Labels from driving, in the generated world: python -m benchmarks.driving OUT [--steps N] [--rough]"""

import argparse
import json
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import fieldsense
from fieldsense.datasets.driving.labeller import TRAINING
from fieldsense.datasets.segmentation import SegmentationData
from fieldsense.datasets.world import write_terrain
from fieldsense.datasets.world.paving import write_drive
from fieldsense.datasets.world.wheels import RATE
from fieldsense.formats.audio import read_blocks, write_audio
from fieldsense.formats.trajectories import read_tum, write_tum
from fieldsense.geometry.poses import inverse, pose_from
from fieldsense.metrics.segmentation import confusion
from fieldsense.sensors.noise import generated, mix

_UNSEEN_X = 800
"""The drive ends before 120 m, and the camera sees 55 m."""
_LATE_S, _SNR_DB, _TOO_LONG, _VEER_PER_M = 0.3, 10, 1.03, np.radians(0.5)


def roughen(drive: Path) -> None:
    """Odometry that veers and overshoots, and sound that is noisy and stamped late."""
    poses = read_tum(drive / "poses.txt")
    true = np.array(list(poses.values()))
    drifted = [true[0]]
    for step in inverse(true[:-1]) @ true[1:]:
        step[:3, 3] *= _TOO_LONG
        pose, half = drifted[-1] @ step, _VEER_PER_M * np.linalg.norm(step[:3, 3]) / 2
        pose[:3, :3] = pose_from((0, 0, 0), (0, 0, np.sin(half), np.cos(half)))[:3, :3] @ pose[:3, :3]
        drifted.append(pose)
    write_tum(drive / "poses.txt", dict(zip(poses, drifted, strict=True)))
    (path,) = (drive / "audio").iterdir()
    sound = np.concatenate(list(read_blocks(path)))[:, 0]
    noisy = mix(sound, generated("white", len(sound), RATE, np.random.default_rng(0)), _SNR_DB)
    write_audio(path.with_stem(f"{float(path.stem) + _LATE_S:.6f}"), noisy, RATE)
    path.unlink()


def agreement(labelled: Path, truth: Path) -> dict[str, Any]:
    """A label on anything that is not ground is wrong."""
    ours, true = SegmentationData(labelled), SegmentationData(truth)
    frames, count = {frame.name: frame for frame in true.frames("test")}, len(true.classes)
    matrix, area = np.zeros((count, count + 1), np.int64), 0
    for frame in ours.frames("train"):
        labels, right = ours.read_labels(frame), true.read_labels(frames[frame.name])
        matrix += confusion(labels, right, count)
        area += labels.size
    given = zip(ours.classes, matrix.diagonal(), matrix.sum(axis=1), strict=True)
    return {
        "frames": f"{len(ours.frames('train'))} of {len(frames)}",
        "share of their pixels": matrix.sum() / area,
        "right": matrix.trace() / matrix.sum(),
        "right by class": {name: right / total for name, right, total in given if total},
    }


def main(words: Sequence[str]) -> dict[str, Any]:
    """What an earlier run left in OUT is used again."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=300, help="Of the segmentation model. 0 trains none.")
    parser.add_argument("--terrain-steps", type=int, default=150)
    parser.add_argument("--seed", type=int, default=0, help="Of the world and its drives.")
    parser.add_argument("--rough", action="store_true", help=roughen.__doc__)
    given = parser.parse_args(words)
    terrain, world = given.out / "terrain", given.out / f"world-{given.seed}"
    if not terrain.exists():
        fieldsense.train(write_terrain(given.out / "wheels"), terrain, steps=given.terrain_steps)
    if not (world / "truth" / "dataset.yaml").exists():
        write_drive(world / "exact", world / "truth", given.seed)
    drive = world / ("rough" if given.rough else "exact")
    if not drive.exists():
        roughen(shutil.copytree(world / "exact", drive) / "train")
    labelled, model = (world / f"{drive.name}-{part}" for part in ("labelled", f"model-{given.steps}"))
    if not labelled.exists():
        fieldsense.label(drive, terrain, labelled)
    figures = {"labels": agreement(labelled, world / "truth")}
    if not given.steps:
        return figures
    if not (world / "unseen" / "dataset.yaml").exists():
        write_drive(world / "unseen-drive", world / "unseen", given.seed, 120, _UNSEEN_X, every_s=2)
    if not model.exists():
        fieldsense.train(labelled, model, sensors="rgb", steps=given.steps, config=labelled / TRAINING)
    scores = fieldsense.evaluate(model, world / "unseen", degradations=False).as_dict()
    ious = {name: rates["iou"] for name, rates in scores["classes"].items() if rates["pixels"]}
    return figures | {"model": {"mIoU": scores["miou"], "accuracy": scores["accuracy"], "IoU": ious}}


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1:]), indent=1))

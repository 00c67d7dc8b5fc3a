"""A tiny data set in the real layout, which any working network learns in a few steps."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image

from fieldsense.runtime.manifest import Trial

CLASSES = ("sky", "ground", "box")
QUICK = {
    "pretrained": False,
    "device": "cpu",
    "batch_size": 4,
    "check_frames": 6,
    "network": {"encoder": "mobilenetv3_small_050", "side_encoder": "mobilenetv3_small_050"},
}
"""A config for `fast` that needs no download and takes quick steps."""
_COLORS = np.array([(90, 150, 230), (70, 130, 50), (210, 60, 40)])
_DEPTH_MM = np.array([8000, 3000, 1200])
_GREY = np.array([30, 120, 220])


def make_dataset(
    root: Path,
    sensors: Sequence[str] = ("rgb", "depth"),
    frames: Mapping[str, int] = MappingProxyType({"train": 12, "test": 4}),
    size: tuple[int, int] = (64, 48),
    seed: int = 0,
) -> Path:
    """Sky, ground and a box, which every sensor tells apart. The top row of each mask is ignored.

    `depth` is 16-bit millimetres with a few holes, and any sensor but it and `rgb` is 8-bit grey.
    Frames are named 0000, 0001, ... and the count runs on through the splits.
    """
    rng = np.random.default_rng(seed)
    splits = [split for split, count in frames.items() for _ in range(count)]
    for number, split in enumerate(splits):
        labels = _scene(rng, *size)
        files = {sensor: _sense(rng, sensor, labels) for sensor in sensors}
        labels[0] = 255
        for folder, pixels in {**files, "labels": labels}.items():
            save(root / split / folder / f"{number:04d}.png", pixels)
    scale = "sensors:\n  depth: {scale: 0.001}\n" if "depth" in sensors else ""
    (root / "dataset.yaml").write_text(f"task: segmentation\nclasses: [{', '.join(CLASSES)}]\n{scale}")
    return root


def save(path: Path, pixels: np.ndarray, orientation: int | None = None, **options) -> Path:
    """Write an array in the format of the suffix, with an EXIF orientation if one is given."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, pixels)
        return path
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][0x0112] = orientation
    Image.fromarray(pixels).save(path, **options)
    return path


def on_one_engine(verb, *arguments, **options):
    """`train` or `prune` without the trial of the other engines, which takes most of a tiny run."""
    trials = {"onnxruntime-fp32": Trial(loss=0, agreement=1, ms=1, kept=True)}
    with patch("fieldsense.training.job.try_variants", return_value=trials):
        return verb(*arguments, **options)


def without_pytorch(verb: str, *arguments) -> bool:
    """Whether a verb runs in a process that loads nothing of the training extra."""
    code = f"import sys, fieldsense; fieldsense.{verb}(*sys.argv[1:])"
    code += "; print({'torch', 'scipy'} & {*sys.modules})"
    run = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True)
    return run.stdout.strip() == b"set()"


def real_data(name: str) -> Path:
    """A file or folder under FIELDSENSE_DATA. Skips the test without it."""
    root = os.environ.get("FIELDSENSE_DATA")
    if not root or not (Path(root) / name).exists():
        pytest.skip(f"needs real data: set FIELDSENSE_DATA to a folder that holds {name}")
    return Path(root) / name


def _scene(rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    labels = np.zeros((height, width), np.uint8)
    labels[int(height * rng.uniform(0.3, 0.6)) :] = 1
    w, h = (np.array([width, height]) * rng.uniform(0.3, 0.5, 2)).astype(int)
    x, y = rng.integers(width - w), rng.integers(height - h)
    labels[y : y + h, x : x + w] = 2
    return labels


def _sense(rng: np.random.Generator, sensor: str, labels: np.ndarray) -> np.ndarray:
    if sensor == "depth":
        depth = _DEPTH_MM[labels] + rng.normal(0, 30, labels.shape)
        return np.where(rng.random(labels.shape) < 0.01, 0, depth).astype(np.uint16)
    clean = (_COLORS if sensor == "rgb" else _GREY)[labels]
    return (clean + rng.normal(0, 6, clean.shape)).clip(0, 255).astype(np.uint8)

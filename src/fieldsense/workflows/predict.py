"""`predict`: answers for unlabelled frames or sound."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fieldsense.errors import InputError
from fieldsense.runtime.folder import read_manifest
from fieldsense.streams.bag import is_bag
from fieldsense.workflows.options import for_task

if TYPE_CHECKING:
    from fieldsense.workflows.prediction import Prediction
    from fieldsense.workflows.terrain.predict import TerrainPrediction


def predict(
    model: Path | str,
    source: Path | str,
    out: Path | str,
    *,
    sensors: str | Sequence[str] | None = None,
    engine: str | None = None,
    threads: int | None = None,
    scales: Mapping[str, float] | None = None,
    topics: Mapping[str, str] | None = None,
    overlays: bool = False,
    confidence: bool = False,
    seconds: float | None = None,
    kitti: bool = False,
    force: bool = False,
) -> Prediction | TerrainPrediction:
    """Write `out/labels/NAME.png` for each frame of a split folder, a folder of images, an image or a video.

    `source` may also be a public data set, DATASET/SPLIT, or any folder or file of its frames.
    A terrain model writes `out/predictions.csv` for a sound file, a folder of them, or "mic[:DEVICE]".
    A motion model writes `out/SEQUENCE/motion/NAME.png` for a video, a folder of frames, or several.
    A localisation model writes `out/SEQUENCE/poses.txt` for the same.
    Every model also takes a bag, whose frames are named by their time.

    Args:
        sensors: Only these. By default all of the model's that `source` has.
        scales: Metres per stored unit of depth, if neither a `dataset.yaml` nor training says it.
        topics: The topic of each sensor in a bag, where their names leave a doubt.
        overlays: Whether to write `out/overlays/NAME.jpg`, or for motion `out/SEQUENCE/overlay.mp4`.
        confidence: Whether to write `out/confidence/NAME.png`, in which 255 is certain.
        seconds: How long to listen to a microphone. By default until Ctrl-C.
        kitti: Whether to write the poses in KITTI's format too, as `out/SEQUENCE/kitti.txt`.
    """
    scales, topics = scales or None, topics or None
    if topics and not is_bag(Path(source)):
        raise InputError(f"--topic is for a bag, which {source} is not. Leave it out.")
    return for_task(read_manifest(Path(model)).task, predict, locals())

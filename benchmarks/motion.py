"""Moving objects: python -m benchmarks.motion baseline DATASET, or speed MODEL... --sequence FOLDER"""

import argparse
import json
import sys
from collections.abc import Sequence
from functools import partial
from itertools import cycle, pairwise
from pathlib import Path

import cv2
import numpy as np
import torch

import fieldsense
from benchmarks.speed import side_by_side
from fieldsense.datasets.motion.layout import MotionData
from fieldsense.formats.images import read_image
from fieldsense.formats.masks import UNKNOWN
from fieldsense.runtime.motion import MotionDetector
from fieldsense.sensors.motion.cues import RESIDUAL
from fieldsense.sensors.motion.pairing import Observation, Pairer
from fieldsense.sensors.scale import parse_size
from fieldsense.streams.sequences import shots
from fieldsense.training.segmentation.graph import normalise
from fieldsense.training.transfer import load_network

_THRESHOLDS_PX = np.geomspace(0.25, 16, 25)


def baseline(dataset: Path) -> dict[str, float]:
    """DIS flow less a fitted homography, at the threshold that suits the test split best."""
    data, counts = MotionData(dataset), np.zeros((len(_THRESHOLDS_PX), 2))
    for pair in (two for run in data.runs("test") for two in pairwise(run) if "motion" in two[1].paths):
        before, now = (Observation(read_image(shot.paths["rgb"])) for shot in pair)
        truth = data.masks(pair[1])[0]
        lengths = cv2.resize(
            np.linalg.norm(Pairer()(now, before)[0][..., RESIDUAL], axis=2), truth.shape[::-1]
        )
        lengths, truth = lengths[truth != UNKNOWN], truth[truth != UNKNOWN] == 1
        counts += [(((lengths > px) & truth).sum(), ((lengths > px) | truth).sum()) for px in _THRESHOLDS_PX]
    return {"moving IoU": float((counts[:, 0] / counts[:, 1]).max())}


def speed(folder: Path, sequence: Path, size: tuple[int, int]) -> dict[str, float]:
    """Milliseconds for a real frame: the whole call, its parts, and the eager network with features kept."""
    loaded, network = fieldsense.load(folder), load_network(folder)
    model = MotionDetector(loaded.manifest.model_copy(update={"size": size}), loaded.graph)
    frames = [cv2.resize(read_image(shot.paths["rgb"]), size) for shot in shots("", sequence)][:6]
    stream, (before, now) = cycle(frames + frames[-2:0:-1]), map(Observation, frames[:2])
    cues, pairer = model.observer.pairer(now, before)[0], model.observer.pairer
    x, previous = (normalise(torch.tensor(one.rgb[None])) for one in (now, before))
    with torch.inference_mode():
        given = x, torch.tensor(cues[None]).permute(0, 3, 1, 2), previous, network.remember(previous)
        return side_by_side(
            {
                f"whole call on {model.engine}": lambda: model(next(stream)),
                "flow": partial(pairer.with_flow, now, before),
                "cues": partial(pairer, pairer.with_flow(now, before), before),
                "eager network": partial(network.answers, *given),
            },
            rounds=2,
        )


def main(words: Sequence[str]) -> dict[str, dict[str, float]]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["baseline", "speed"])
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--sequence", type=Path)
    parser.add_argument("--size", type=parse_size, default=(768, 384))
    given = parser.parse_args(words)
    if given.what == "speed" and not given.sequence:
        parser.error("speed needs --sequence")
    measure = (
        baseline if given.what == "baseline" else partial(speed, sequence=given.sequence, size=given.size)
    )
    return {str(path): measure(path) for path in given.paths}


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1:]), indent=1))

"""Time a trained model against eager PyTorch, and over a folder: python -m benchmarks.speed MODEL DATASET"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import repeat
from pathlib import Path

import numpy as np
import torch

import fieldsense
from fieldsense.datasets.segmentation import SegmentationData
from fieldsense.engines.graph import Graph, timings_ms
from fieldsense.engines.variants import VARIANTS, callers
from fieldsense.runtime.segmentation import Segmenter
from fieldsense.sensors.scale import parse_size
from fieldsense.sensors.sizes import Size, resize
from fieldsense.streams import open_frames
from fieldsense.training.transfer import load_network

# The peak is read by the process itself: the kernel's figure for a child includes its parent's.
_PREDICT = """
import re, sys, fieldsense
done = fieldsense.predict(*sys.argv[1:])
print(done.frames, done.seconds, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def side_by_side(calls: Mapping[str, Callable[[], object]], rounds: int = 4) -> dict[str, float]:
    """Median ms. The calls take turns, so that a busy moment falls on all of them."""
    times = [[timings_ms(call, seconds=0.5) for call in calls.values()] for _ in range(rounds)]
    return {name: float(np.median(np.concatenate(each))) for name, *each in zip(calls, *times, strict=True)}


def model_at(
    model: Path, data: SegmentationData, size: Size, variant: str | None = None
) -> tuple[Segmenter, dict[str, np.ndarray]]:
    """The model working at `size`, and a real frame of that size in its stored types."""
    loaded = fieldsense.load(model)
    pixels = next(open_frames(data.root / "train", loaded.sensors)).load()
    frames = {sensor.name: resize(pixels[sensor.name], sensor, size) for sensor in loaded.manifest.sensors}
    graph = Graph(model, VARIANTS[variant]) if variant else loaded.graph
    segmenter = Segmenter(loaded.manifest.model_copy(update={"size": size}), graph)
    result = segmenter(frames)
    assert result.sensors == loaded.sensors
    assert result.logits.size == size
    return segmenter, frames


def folder_speed(model: Path, split: Path, out: Path, frames: int = 2000) -> dict[str, float]:
    """`predict` in a fresh process over `frames` links to a split's files, and over one file."""
    segmenter = fieldsense.load(model)
    found = list(open_frames(split, segmenter.sensors))
    with tempfile.TemporaryDirectory() as many:
        for count in range(frames):
            for sensor, path in found[count % len(found)].paths.items():
                Path(many, sensor).mkdir(exist_ok=True)
                Path(many, sensor, f"{count}{path.suffix}").symlink_to(path.resolve())
        printed = subprocess.check_output([sys.executable, "-c", _PREDICT, model, many, out / "many"])
    done, seconds, peak_kb = map(float, printed.split())

    first, cold = next(iter(found[0].paths.values())), []
    for _ in range(3):
        started = time.perf_counter()
        command = [sys.executable, "-m", "fieldsense", "predict", model, first, "--out", out / "one"]
        subprocess.run(command, check=True, capture_output=True)
        cold.append(time.perf_counter() - started)

    calls = []
    graph = segmenter.graph
    segmenter.graph = lambda *arguments: calls.append(arguments) or graph(*arguments)
    segmenter(found[0].load())
    alone = 1000 / timings_ms(partial(graph, *calls[0]), seconds=2).mean()
    shared = partial(Graph(model, graph.variant, callers=callers()), *calls[0])
    with ThreadPoolExecutor(callers()) as pool:
        together = sum(1000 / ms.mean() for ms in pool.map(timings_ms, [shared] * callers(), repeat(2)))
    return {
        "frames_per_s": done / seconds,
        "engine_frames_per_s": float(alone),
        "engine_frames_per_s_in_streams": float(together),
        "peak_mb": peak_kb / 1024,
        "cold_s": float(np.median(cold)),
    }


def against_eager(
    model: Path, data: SegmentationData, size: Size, rival: Path | None = None
) -> dict[str, float]:
    """Ours is frames in to labels out. PyTorch's is the fp32 network alone, which favours it.

    PyTorch runs `rival`, by default the same model.
    """
    (segmenter, frames), network = model_at(model, data, size), load_network(rival or model)
    inputs = [torch.randn(1, 3, *size[::-1]) for _ in frames]
    eager = partial(torch.inference_mode()(network), *inputs)
    return side_by_side({segmenter.engine: partial(segmenter, frames), "eager": eager}, rounds=2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("dataset", type=SegmentationData)
    parser.add_argument("--size", type=parse_size, default="768x384")
    parser.add_argument("--frames", type=int, default=2000, help="for `predict`; 0 leaves that out")
    given = parser.parse_args()
    print("ms", json.dumps(against_eager(given.model, given.dataset, given.size)))
    if given.frames:
        with tempfile.TemporaryDirectory() as scratch:
            figures = folder_speed(given.model, given.dataset.root / "train", Path(scratch), given.frames)
        print("predict", json.dumps(figures))

"""The peer, for CPUs: segmentation_models.pytorch's DeepLabV3+, with the sensors stacked as channels.

It gets each speed-up of ours that leaves its recipe as it is: precision, memory format, the allocator's
settings, quick depthwise gradients, frames held in memory, and our argmax.
It trains on the whole train split.
"""

import copy
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fieldsense.datasets.probing import spread
from fieldsense.datasets.segmentation import SegmentationData
from fieldsense.engines.graph import Graph
from fieldsense.engines.variants import VARIANTS
from fieldsense.metrics.segmentation import Scores, confusion
from fieldsense.runtime.choice import Probe
from fieldsense.sensors.alignment import align
from fieldsense.sensors.encoding import encode
from fieldsense.sensors.sizes import Size, resize_nearest
from fieldsense.sensors.spec import Reading, Sensor
from fieldsense.training.augment import random_view, warp_labels, warp_picture
from fieldsense.training.config import Augmentation
from fieldsense.training.export import quantise
from fieldsense.training.machine import Machine
from fieldsense.training.segmentation.graph import enlarged_argmax

ENCODERS = {
    "mobilenetv3": ("tu-mobilenetv3_large_100.ra_in1k", 2e-3),
    "resnet18": ("tu-resnet18.a1_in1k", 1e-3),
}
_BATCH, _CROP, _WARM_UP = 8, (256, 256), 0.03
_VIEWS = Augmentation(scale=(0.75, 1.5), rotation_deg=0, skew=0)


def stack(readings: Mapping[str, Reading], sensors: Sequence[Sensor]) -> Reading:
    """(H, W, C) uint8, each sensor over its own span."""
    as_images = [sensor.model_copy(update={"kind": "image"}) for sensor in sensors]
    return np.dstack([encode(readings[sensor.name], sensor, None).astype(np.uint8) for sensor in as_images])


def miou(
    labeller: Callable[[dict[str, Reading]], Reading],
    data: SegmentationData,
    split: str,
    black: str | None = None,
) -> float:
    """The score of a function from readings to labels, while the sensor `black` delivers zeros."""
    matrices = []
    for frame in data.frames(split):
        sample = data.read(frame)
        labels = labeller({name: reading * (name != black) for name, reading in sample.readings.items()})
        matrices.append(
            confusion(sample.labels, resize_nearest(labels, sample.labels.shape[::-1]), len(data.classes))
        )
    return Scores(np.sum(matrices, axis=0)).miou


class Network(nn.Module):
    """(N, H, W, C) uint8 of any size to (N, classes, H, W) logits."""

    def __init__(self, encoder: str, channels: int, classes: int, pretrained: bool = True) -> None:
        super().__init__()
        self.net = smp.DeepLabV3Plus(
            ENCODERS[encoder][0], encoder_weights=pretrained or None, in_channels=channels, classes=classes
        )

    def forward(self, frames: Tensor) -> Tensor:
        height, width = map(int, frames.shape[1:3])
        x = ((frames.float() - torch.full((frames.shape[3],), 114.0)) / 58).permute(0, 3, 1, 2)
        if height % 16 or width % 16:
            return self.net(F.pad(x, (0, -width % 16, 0, -height % 16), "replicate"))[..., :height, :width]
        return self.net(x)


@dataclass
class Peer:
    network: Network
    data: SegmentationData
    steps: int = 0

    @torch.inference_mode()
    def __call__(self, readings: Mapping[str, Reading]) -> Reading:
        """Labels in fp32, from a whole frame."""
        return self.network.eval()(torch.from_numpy(self.frame(readings)))[0].max(0).indices.byte().numpy()

    def frame(self, readings: Mapping[str, Reading], size: Size | None = None) -> Reading:
        """(1, H, W, C), as the network takes it."""
        return stack(align(readings, self.data.sensors, self.data.camera, size), self.data.sensors)[None]

    def export(self, folder: Path, size: Size, tuned: bool = True) -> tuple[Probe, dict[str, Graph]]:
        """A real frame, and each variant that turns it into full-size labels here."""
        frames = [self.frame(self.data.read(f).readings, size) for f in spread(self.data.frames("train"), 16)]
        folder.mkdir(parents=True, exist_ok=True)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                _Labels(copy.deepcopy(self.network), tuned).eval(),
                (torch.from_numpy(frames[0]),),
                folder / "graph.onnx",
                input_names=["frame"],
                output_names=["labels"],
                opset_version=19,
                dynamo=False,
            )
        quantise(folder, ({"frame": frame} for frame in frames), ("labels",))
        probe = Probe({"frame": frames[0]}, ("labels",), np.zeros(()))
        graphs = {name: Graph(folder, variant) for name, variant in VARIANTS.items() if variant.runs_here()}
        return probe, {name: graph for name, graph in graphs.items() if probe.measure(graph)}

    def engine_scores(self, folder: Path, split: str) -> dict[str, float]:
        """The mIoU on each of OpenVINO's variants, since a quick one may not be usable."""
        size = self.data.read(self.data.frames(split)[0]).size

        def labels(graph: Graph, readings: Mapping[str, Reading]) -> Reading:
            return graph({"frame": self.frame(readings, size)}, ("labels",))[0][0]

        graphs = self.export(folder, size, tuned=False)[1]
        return {k: miou(partial(labels, g), self.data, split) for k, g in graphs.items() if "openvino" in k}


class _Labels(nn.Module):
    """`tuned` takes our quicker way from logits at 1/4 to labels, for its own resize and an argmax."""

    def __init__(self, network: Network, tuned: bool) -> None:
        super().__init__()
        self.network, self.stride = network, 4 if tuned else 1
        if tuned:
            network.net.segmentation_head[1] = nn.Identity()

    def forward(self, frames: Tensor) -> Tensor:
        return enlarged_argmax(self.network(frames), self.stride)[:, : frames.shape[1], : frames.shape[2]]


def train_peer(
    data: SegmentationData, encoder: str, minutes: float, seed: int, pretrained: bool = True
) -> Peer:
    torch.manual_seed(seed)
    rng, classes = np.random.default_rng(seed), len(data.classes)
    samples = [data.read(frame) for frame in data.frames("train")]
    frames = [stack(align(s.readings, data.sensors, data.camera), data.sensors) for s in samples]
    labels = [resize_nearest(s.labels, s.size) for s in samples]
    pixels = np.sum([np.bincount(one.ravel(), minlength=256)[:classes] for one in labels], axis=0)
    lit = np.repeat([s.kind == "image" for s in data.sensors], [s.channels for s in data.sensors])

    def crop(index: int) -> tuple[Reading, Reading]:
        view = random_view(labels[index].shape[::-1], _CROP, None, _VIEWS, rng)
        gains = np.diag(np.where(lit, rng.uniform(0.75, 1.25), 1))
        picture = cv2.transform(warp_picture(frames[index], view, _CROP), gains)
        return picture.reshape(*_CROP, -1), warp_labels(labels[index], view, _CROP)

    machine = Machine.choose("cpu")
    peer = Peer(Network(encoder, len(lit), classes, pretrained), data)
    weights = torch.tensor(1 / np.log(1.1 + pixels / pixels.sum()), dtype=torch.float32)
    with machine.tuned(peer.network):
        optimizer = torch.optim.AdamW(peer.network.parameters(), fused=True)
        started = time.perf_counter()
        while (done := (time.perf_counter() - started) / (60 * minutes)) < 1:
            optimizer.param_groups[0]["lr"] = ENCODERS[encoder][1] * min(done / _WARM_UP, (1 - done) ** 0.9)
            batch = zip(*map(crop, rng.choice(len(frames), _BATCH, len(frames) < _BATCH)), strict=True)
            x, y = (torch.from_numpy(np.stack(part)) for part in batch)
            with torch.autocast(machine.device, torch.bfloat16, machine.precision == "bf16-mixed"):
                logits = peer.network(x)
            optimizer.zero_grad()
            F.cross_entropy(logits.float(), y.long(), weights, ignore_index=255).backward()
            optimizer.step()
            peer.steps += 1
    return peer

"""The segmentation predictor: frames in, labels out, from whichever sensors work."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.engines.graph import Graph
from fieldsense.errors import InputError
from fieldsense.formats.documents import suggestion
from fieldsense.geometry.camera import Camera
from fieldsense.metrics.segmentation import UNKNOWN
from fieldsense.runtime.manifest import Manifest
from fieldsense.runtime.subsets import Subset, input_name, output_names, subset_key
from fieldsense.sensors.alignment import Size, align, grid_size, resize_nearest, size_of
from fieldsense.sensors.encoding import encode, mirror
from fieldsense.sensors.health import Monitor
from fieldsense.sensors.scale import working_size
from fieldsense.sensors.spec import Reading

Pixels = NDArray[Any]


@dataclass(frozen=True)
class Logits:
    """The network's (C, h, w) scores for an input of `size`, and the temperature that calibrates them."""

    values: NDArray[np.float32]
    size: Size
    temperature: float

    def enlarged(self) -> NDArray[np.float32]:
        """(C, H, W) at the input's size, interpolated as the graph does it."""
        width, height = self.size
        stride = -(-height // self.values.shape[1])
        return np.stack([cv2.resize(v, None, fx=stride, fy=stride)[:height, :width] for v in self.values])

    def probabilities(self) -> NDArray[np.float32]:
        return softmax(self.enlarged(), self.temperature)


def softmax(logits: NDArray[np.float32], temperature: float) -> NDArray[np.float32]:
    """Over the first axis."""
    odds = logits - logits.max(axis=0)
    odds /= temperature
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=0)
    return odds


@dataclass(frozen=True, eq=False)
class Segmentation:
    """What a model made of one frame, at the size of the first sensor given."""

    labels: NDArray[np.uint8]
    """(H, W) positions in the model's `classes`. All 255 if no sensor was usable."""
    sensors: tuple[str, ...]
    """The sensors that were used."""
    faults: Mapping[str, str]
    """The sensors that were given but dead, each with the reason."""
    logits: Logits | None = field(repr=False)

    @cached_property
    def confidence(self) -> NDArray[np.float32]:
        """(H, W): the chance that each label is right, calibrated on validation data. Computed on request."""
        if self.logits is None:
            return np.zeros(self.labels.shape, np.float32)
        return resize_nearest(self.logits.probabilities().max(axis=0), self.labels.shape[::-1])


class Segmenter:
    """Call it with a frame of each sensor at hand: `model(rgb=rgb, depth=depth)`.

    It remembers earlier frames only to recognise a frozen sensor, so give each stream its own.
    """

    def __init__(self, manifest: Manifest, graph: Graph, camera: Camera | None = None) -> None:
        self.manifest, self.graph = manifest, graph
        self.classes, self.colors = manifest.classes, manifest.colors
        self.sensors = tuple(sensor.name for sensor in manifest.sensors)
        self.engine = graph.variant.name
        trained = manifest.camera
        if camera and trained and camera.model_copy(update={"size": camera.size or trained.size}) == trained:
            camera = None
        self._camera = camera or trained
        self._specs = dict(zip(self.sensors, manifest.sensors, strict=True))
        self.monitor = Monitor(manifest.sensors)
        self._rehearsed: set[Size] = set()

    def __call__(
        self,
        frames: Mapping[str, Pixels | None] | None = None,
        /,
        *,
        stamp: float | None = None,
        scales: Mapping[str, float] | None = None,
        **named: Pixels | None,
    ) -> Segmentation:
        """Segment (H, W[, C]) frames in RGB order, given by keyword or as a mapping. None is a missing one.

        `stamp` is in seconds. `scales` states the metres per unit of depth that is not as training saw it.
        """
        readings = self.read({**(frames or {}), **named}, scales)
        result = self.segment(readings, self.monitor.faults(readings, stamp))
        size = working_size(size_of(result.labels), self.manifest.size)
        if size not in self._rehearsed and (len(readings) > 1 or result.faults):
            # Compile now what a failure or a recovery would need, so that the robot is not blind then.
            self._rehearsed.add(size)
            for left_out in None, *readings:
                self.segment(readings, {left_out: "rehearsal"} if left_out else {})
        return result

    def reset(self) -> None:
        """Forget the earlier frames."""
        self.monitor.reset()

    def read(
        self, frames: Mapping[str, Pixels | None], scales: Mapping[str, float] | None = None
    ) -> dict[str, Reading]:
        """Check frames, and convert them from their units."""
        scales = scales or {}
        self.check_names([*frames, *scales])
        return {
            name: self._specs[name].reading(pixels, scales.get(name))
            for name, pixels in frames.items()
            if pixels is not None
        }

    def check_names(self, names: Collection[str]) -> None:
        for name in names:
            if name not in self._specs:
                raise InputError(f"The model has no sensor named {name}. {suggestion(name, self.sensors)}")

    def segment(
        self,
        readings: Mapping[str, Reading],
        faults: Mapping[str, str] | None = None,
        zoom: float = 1,
        mirrored: bool = False,
    ) -> Segmentation:
        """Run on the readings that have no fault. Any thread may call it.

        `zoom` and `mirrored` give other views, for testing. A mirrored view has a mirrored result.
        """
        specs, faults = self.manifest.sensors, self.monitor.dead(readings) if faults is None else faults
        frame = grid_size(readings, specs, self._camera)
        if self._camera and not self._camera.size and self.sensors[0] in readings:
            self._camera = self._camera.resized(frame)  # also for when only a coarser sensor is left
        subset: Subset = tuple(i for i, n in enumerate(self.sensors) if n in readings and n not in faults)
        if not subset:
            return Segmentation(np.full(frame[::-1], UNKNOWN, np.uint8), (), faults, None)
        used = tuple(self.sensors[i] for i in subset)
        size = working_size(frame, self.manifest.size, zoom * self._lens_zoom(frame))
        aligned = align(readings, specs, self._camera, size)
        camera = self._camera and self._camera.resized(frame)
        pictures = {i: encode(aligned[specs[i].name], specs[i], camera) for i in subset}
        if mirrored:
            pictures = {i: mirror(picture[:, ::-1].copy(), specs[i]) for i, picture in pictures.items()}
        inputs = {input_name(i): picture[None] for i, picture in pictures.items()}
        labels, scores = self.graph(inputs, output_names(subset))
        temperature = self.manifest.temperatures.get(subset_key(subset), 1)
        return Segmentation(
            resize_nearest(labels[0], frame), used, faults, Logits(scores[0], size, temperature)
        )

    def _lens_zoom(self, frame: Size) -> float:
        """What makes things through another lens as large as training saw them, within reason."""
        trained = self.manifest.camera
        if not (trained and trained.size and self._camera) or self._camera is trained:
            return 1
        wanted = trained.resized(working_size(trained.size, self.manifest.size)).fx
        given = self._camera.resized(frame).resized(working_size(frame, self.manifest.size)).fx
        return min(max(wanted / given, 0.67), 1.5)

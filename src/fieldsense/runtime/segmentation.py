"""The segmentation predictor: frames in, labels out, from whichever sensors work."""

from collections.abc import Collection, Mapping, Sequence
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
from fieldsense.metrics.confidence import softmax
from fieldsense.metrics.segmentation import UNKNOWN
from fieldsense.runtime.folder import depth_models
from fieldsense.runtime.manifest import SegmentationManifest
from fieldsense.runtime.subsets import Subset, input_name, output_names, subset_key, subsets
from fieldsense.sensors.alignment import align, grid_size
from fieldsense.sensors.derived import Deriver, lineage
from fieldsense.sensors.encoding import encode, mirror
from fieldsense.sensors.health import Monitor, fault
from fieldsense.sensors.scale import working_size
from fieldsense.sensors.sizes import Size, resize_nearest, size_of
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


@dataclass(frozen=True, eq=False)
class Segmentation:
    """What a model made of one frame, at the size of the first sensor given."""

    labels: NDArray[np.uint8]
    """(H, W) positions in the model's `classes`. All 255 if no sensor was usable."""
    sensors: tuple[str, ...]
    """The sensors that were used."""
    faults: Mapping[str, str]
    """The sensors that were given or estimated but dead, each with the reason."""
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
    It takes `sensors`. Its network reads `inputs`, which may be derived from them.
    """

    def __init__(self, manifest: SegmentationManifest, graph: Graph, camera: Camera | None = None) -> None:
        self.manifest, self.graph = manifest, graph
        self.classes, self.colors = manifest.classes, manifest.colors
        self.sensors = tuple(sensor.name for sensor in manifest.sensors)
        self.engine = graph.variant.name
        trained = manifest.camera
        if camera and trained and camera.model_copy(update={"size": camera.size or trained.size}) == trained:
            camera = None
        self._camera = camera or trained
        self._specs = dict(zip(self.sensors, manifest.sensors, strict=True))
        self._streams, every = manifest.streams, (*manifest.sensors, *manifest.derived)
        self.inputs, self._needs = tuple(sensor.name for sensor in self._streams), lineage(every)
        self._derive = Deriver(every, depth_models(graph.folder, manifest), graph.threads)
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
        if size not in self._rehearsed and (len(self.subset(readings)) > 1 or result.faults):
            self._rehearsed.add(size)
            self._rehearse(readings, size_of(result.labels))
        return result

    def _rehearse(self, readings: Mapping[str, Reading], frame: Size) -> None:
        """Compile now what a failure or a recovery would need, so that the robot is not blind then."""
        ready = self.aligned(readings, working_size(frame, self.manifest.size, self._lens_zoom(frame)))
        whole = self._encode(ready, self.subset(readings), self._camera_for(readings))
        for failed in None, *ready:
            pictures = {i: one for i, one in whole.items() if failed not in self._needs[self.inputs[i]]}
            if pictures:
                self.graph(_feed(pictures), output_names(tuple(pictures)))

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

    def stored(self, names: Collection[str]) -> tuple[str, ...]:
        """The sensors that must be given for these, which may be derived."""
        self.check_names([name for name in names if name not in self._needs])
        return tuple(sensor for sensor in self.sensors if any(sensor in self._needs[name] for name in names))

    def subset(self, given: Collection[str]) -> Subset:
        """The positions in `inputs` that these sensors provide for."""
        absent = {*self.sensors}.difference(given)
        return tuple(i for i, name in enumerate(self.inputs) if absent.isdisjoint(self._needs[name]))

    def choices(self, among: Sequence[str]) -> list[tuple[str, ...]]:
        """The subsets of these sensors that the network can work from, with none to spare, largest first."""
        every = (tuple(among[i] for i in positions) for positions in subsets(len(among)))
        return [some for some in every if some == self.stored([self.inputs[i] for i in self.subset(some)])]

    @property
    def fallbacks(self) -> list[tuple[str, ...]]:
        """The sensors that each of `inputs` needs on its own, unless that is all of them."""
        alone = dict.fromkeys(self.stored([name]) for name in self.inputs)
        return [some for some in alone if some != self.sensors]

    def check_names(self, names: Collection[str]) -> None:
        for name in names:
            if name in self._needs and name not in self._specs:
                raise InputError(
                    f"The model computes {name} itself. Give {' and '.join(self.stored([name]))}."
                )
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
        size = working_size(frame, self.manifest.size, zoom * self._lens_zoom(frame))
        pictures, faults = self.encoded(readings, faults, size)
        if not pictures:
            return Segmentation(np.full(frame[::-1], UNKNOWN, np.uint8), (), faults, None)
        if mirrored:
            pictures = {i: mirror(one[:, ::-1].copy(), self._streams[i]) for i, one in pictures.items()}
        subset = tuple(pictures)
        labels, scores = self.graph(_feed(pictures), output_names(subset))
        temperature = self.manifest.temperatures.get(subset_key(subset), 1)
        used = self.stored([self._streams[i].name for i in subset])
        return Segmentation(
            resize_nearest(labels[0], frame), used, faults, Logits(scores[0], size, temperature)
        )

    def encoded(
        self, readings: Mapping[str, Reading], faults: Mapping[str, str], size: Size
    ) -> tuple[dict[int, Reading], Mapping[str, str]]:
        """What the network reads, by position, and the faults with those of estimated depth."""
        subset = self.subset(readings.keys() - faults.keys())
        ready = self.aligned(readings, size, set().union(*(self._needs[self.inputs[i]] for i in subset)))
        estimates = [one for one in self.manifest.derived if one.estimated and one.name in ready]
        if failed := {one.name: why for one in estimates if (why := fault(ready[one.name], one))}:
            faults = {**faults, **failed}
            subset = tuple(i for i in subset if self._needs[self.inputs[i]].isdisjoint(failed))
        return self._encode(ready, subset, self._camera_for(readings)), faults

    def aligned(
        self, readings: Mapping[str, Reading], size: Size, only: Collection[str] | None = None
    ) -> dict[str, Reading]:
        """The readings on one grid of `size`, with the sensors that are derived from them."""
        aligned = align(readings, self.manifest.sensors, self._camera, size)
        given = {name: reading for name, reading in aligned.items() if only is None or name in only}
        return self._derive(given, self._camera_for(readings), only)

    def _encode(
        self, ready: Mapping[str, Reading], subset: Subset, camera: Camera | None
    ) -> dict[int, Reading]:
        return {i: encode(ready[self.inputs[i]], self._streams[i], camera) for i in subset}

    def _camera_for(self, readings: Mapping[str, Reading]) -> Camera | None:
        if not self._camera or self._camera.size:
            return self._camera
        return self._camera.resized(grid_size(readings, self.manifest.sensors, self._camera))

    def _lens_zoom(self, frame: Size) -> float:
        """What makes things through another lens as large as training saw them, within reason."""
        trained = self.manifest.camera
        if not (trained and trained.size and self._camera) or self._camera is trained:
            return 1
        wanted = trained.resized(working_size(trained.size, self.manifest.size)).fx
        given = self._camera.resized(frame).resized(working_size(frame, self.manifest.size)).fx
        return min(max(wanted / given, 0.67), 1.5)


def _feed(pictures: Mapping[int, Reading]) -> dict[str, Reading]:
    return {input_name(position): picture[None] for position, picture in pictures.items()}

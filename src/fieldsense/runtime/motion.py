"""The motion predictor: frames in, one after another, and what moves in each out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.description import Description
from fieldsense.datasets.labels import marking
from fieldsense.engines.graph import Graph
from fieldsense.formats.masks import UNKNOWN
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import Pose
from fieldsense.runtime.folder import FLOW_MODEL
from fieldsense.runtime.manifest import MotionManifest
from fieldsense.runtime.observer import Observer, Step
from fieldsense.sensors.motion.flow import Rgb
from fieldsense.sensors.sizes import resize_nearest
from fieldsense.streams.stamps import Gaps, check_stamp


@dataclass(frozen=True, eq=False)
class Motion:
    """What a model made of one frame, at that frame's size."""

    moving: NDArray[np.bool_]
    labels: NDArray[np.uint8] | None
    """Positions in the model's `classes`, if it has any."""
    ego: str | None
    """What gave the camera's own motion: "odometry", "depth" or "flow". None with no frame to compare."""
    faults: Mapping[str, str]
    """The sensors that were dead, each with the reason."""


class _Memory(NamedTuple):
    """A frame, and the features that the graph computed for it."""

    rgb: Rgb
    features: Sequence[NDArray[Any]]


def input_names(manifest: MotionManifest) -> tuple[str, ...]:
    past = [f"past_{i}" for i in range(manifest.memories)]
    return "frame", "cues", *["previous"] * manifest.pictures_past, *past


def memory_names(manifest: MotionManifest, first: bool = False) -> tuple[str, ...]:
    """The `first` ones need nothing but the frame, and start a stream."""
    return tuple(f"{'first' if first else 'memory'}_{i}" for i in range(manifest.memories))


def output_names(manifest: MotionManifest) -> tuple[str, ...]:
    return "odds", *["labels"] * bool(manifest.classes), *memory_names(manifest)


class MotionDetector:
    """Call it with each frame of a stream: `model(rgb=rgb, stamp=t)`. Give each stream its own."""

    def __init__(
        self,
        manifest: MotionManifest,
        graph: Graph,
        camera: Camera | None = None,
        description: Description | None = None,
    ) -> None:
        self.manifest, self.graph, self.engine = manifest, graph, graph.variant.name
        self.classes, self.colors = manifest.classes, manifest.colors
        flow_model = graph.folder / FLOW_MODEL if manifest.flow == "onnx" else None
        self.observer = Observer(manifest, flow_model, graph.threads, camera, description)
        self._movable = marking(manifest.classes, manifest.movable)
        self.reset()

    def reset(self) -> None:
        """Forget the earlier frames."""
        self._previous: Step | None = None
        self._memory: _Memory | None = None
        self._gaps = Gaps()

    def __call__(
        self,
        rgb: NDArray[Any],
        *,
        stamp: float | None = None,
        depth: NDArray[Any] | None = None,
        right: NDArray[Any] | None = None,
        pose: Pose | None = None,
        flow: NDArray[Any] | None = None,
        scales: Mapping[str, float] | None = None,
    ) -> Motion:
        """`pose` is camera to world, `right` a stereo pair's other frame, and `flow` leads to the last one.

        `stamp` is in seconds. Nothing moves in the first frame, nor in the first after a gap.
        """
        check_stamp(stamp)
        seen = self.observer.see(np.array(rgb), depth, right, pose, flow, None, (scales or {}).get("depth"))
        step = self.observer.step(seen, None if self._gaps.before(stamp) else self._previous)
        result, self._memory = self._answer(step, self._memory)
        self._previous = step
        return result

    def answers(self, steps: Iterable[Step]) -> Iterator[tuple[Step, Motion]]:
        """For a stream of its own. Any thread may call it."""
        memory = None
        for step in steps:
            result, memory = self._answer(step, memory)
            yield step, result

    def _answer(self, step: Step, memory: _Memory | None) -> tuple[Motion, _Memory]:
        manifest, seen, rgb = self.manifest, step.seen, step.seen.observation.rgb
        before = rgb if step.partner is None else step.partner.rgb
        memory = memory if memory and memory.rgb is before else None
        feed: list[NDArray[Any]] = [rgb[None], step.cues[None], *[before[None]] * manifest.pictures_past]
        if manifest.memories:
            feed += (
                memory.features
                if memory
                else self.graph({"frame": before[None]}, memory_names(manifest, True))
            )
        odds, *rest = self.graph(dict(zip(input_names(manifest), feed, strict=True)), output_names(manifest))
        odds, labels = odds[0, 0], resize_nearest(rest.pop(0)[0], seen.size) if manifest.classes else None
        moving = np.asarray(cv2.resize(odds, seen.size) > 0) & (step.ego is not None)
        if labels is not None and "rgb" in seen.faults:
            labels = np.full_like(labels, UNKNOWN)
        if labels is not None and manifest.movable:
            moving &= self._movable[labels]
        return Motion(moving, labels, step.ego, seen.faults), _Memory(rgb, rest)

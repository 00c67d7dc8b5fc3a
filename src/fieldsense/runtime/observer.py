"""From a frame's arrays or files to what a motion model works with."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.description import Description
from fieldsense.datasets.rig import blaming
from fieldsense.errors import InputError
from fieldsense.formats.flow import read_flow, read_flow_picture
from fieldsense.formats.images import decode
from fieldsense.formats.orientation import turn_together
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import Pose, is_rigid
from fieldsense.runtime.manifest import MotionManifest
from fieldsense.sensors.alignment import align
from fieldsense.sensors.health import fault
from fieldsense.sensors.motion.cues import Cues
from fieldsense.sensors.motion.flow import FlowModel, dis_flow, resized_flow
from fieldsense.sensors.motion.pairing import Observation, Pairer
from fieldsense.sensors.scale import working_size
from fieldsense.sensors.sizes import Size, same_shape, size_of, size_text
from fieldsense.sensors.spec import RGB, Sensor
from fieldsense.sensors.stereo import stereo_depth
from fieldsense.streams.sequences import Shot

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Seen:
    """An observation, the size of the frame that it was made from, and why any sensor was left out."""

    observation: Observation
    size: Size
    faults: Mapping[str, str]

    def continues(self, previous: "Seen") -> bool:
        return self.size == previous.size and "rgb" not in {*self.faults, *previous.faults}


@dataclass(frozen=True)
class Step:
    """A frame with its partner, which is None if it has none. `ego` is as `Pairer` gives it."""

    seen: Seen
    partner: Observation | None
    cues: Cues
    ego: str | None


class Observer:
    """`description` is that of the data set whose files are read, and then gives the camera and the units."""

    def __init__(
        self,
        manifest: MotionManifest,
        flow_model: Path | None,
        threads: int | None = None,
        camera: Camera | None = None,
        description: Description | None = None,
    ) -> None:
        estimate = FlowModel(flow_model, manifest.flow_pixels, threads) if flow_model else dis_flow
        self.pairer = Pairer(manifest.flow, estimate, manifest.suppress, manifest.exact)
        self._manifest, self._description, self._warned = manifest, description, False
        self._camera = (description and description.camera) or camera or manifest.camera
        if description and not description.camera and manifest.camera:
            log.info("%s has no `camera`, so training's is assumed.", description.path)
        self._depth = manifest.depth or Sensor(name="depth", kind="depth", channels=1, dtype="float32")
        if description and description.camera:
            own = {
                "camera": description.entry("depth").camera,
                "registration": description.registration("depth"),
            }
            self._depth = self._depth.model_copy(update=own)

    def see(
        self,
        rgb: NDArray[Any],
        depth: NDArray[Any] | None = None,
        right: NDArray[Any] | None = None,
        pose: Pose | None = None,
        flow: NDArray[Any] | None = None,
        residual: NDArray[Any] | None = None,
        depth_scale: float | None = None,
    ) -> Seen:
        readings, sensors = (
            {"rgb": RGB.reading(rgb)},
            [RGB, self._depth, RGB.model_copy(update={"name": "right"})],
        )
        frame = size_of(readings["rgb"])
        size = working_size(frame, self._manifest.size)
        if pose is not None and not is_rigid(pose := np.array(pose, float)):
            raise InputError("pose is not a rigid (4, 4) matrix. Give world_from_camera, in OpenCV's axes.")
        camera = self._camera_for(frame, any(one is not None for one in (depth, right, pose)))
        if camera and depth is not None:
            readings["depth"] = self._depth.reading(depth, depth_scale)
        elif camera and right is not None:
            readings["right"] = sensors[2].reading(right)
        faults = {s.name: why for s in sensors if s.name in readings and (why := fault(readings[s.name], s))}
        ready = align(
            {name: x for name, x in readings.items() if name == "rgb" or name not in faults},
            sensors,
            camera,
            size,
        )
        if "right" in ready:
            ready["depth"] = stereo_depth(ready["rgb"], ready["right"], camera)
            if fault(ready["depth"], self._depth) == "invalid":
                faults["right"] = "unmatched"
                del ready["depth"]
        flows = (
            None if one is None else resized_flow(_checked(one, frame), size) for one in (flow, residual)
        )
        picture = np.ascontiguousarray(ready["rgb"])
        return Seen(
            Observation(picture, camera and camera.resized(size), ready.get("depth"), pose, *flows),
            frame,
            faults,
        )

    def read(self, shot: Shot, depth_scale: float | None = None) -> Seen:
        """Any thread may call it."""
        if shot.pixels is not None:
            return self.see(shot.pixels)
        paths, description = shot.paths, self._description
        files = {kind: decode(paths[kind]) for kind in ("rgb", "depth", "right") if kind in paths}
        pixels = turn_together(files, description.exif if description else None)
        if "residual" in paths:
            pixels["residual"] = read_flow_picture(paths["residual"])
        elif self._manifest.flow == "stored" and shot.follows:
            if "flow" not in paths:
                raise InputError(
                    f"{paths['rgb']} has no file in flow/, and the model reads stored flow. Add it."
                )
            pixels["flow"] = read_flow(paths["flow"])
        scale = depth_scale or (description.entry("depth").scale if description else None)
        with blaming(paths["rgb"]):
            return self.see(**pixels, pose=shot.world_from_camera, depth_scale=scale)

    def step(self, seen: Seen, previous: Step | None) -> Step:
        partner = previous.seen.observation if previous and seen.continues(previous.seen) else None
        earlier = previous.cues if previous and previous.ego else None
        return Step(seen, partner, *self.pairer(seen.observation, partner, earlier))

    def steps(self, run: Iterable[Seen]) -> Iterator[Step]:
        """For an unbroken run that is all at hand: its first frame is paired with the second."""
        previous = None
        for seen, following in pairwise(chain(run, [None])):
            assert seen
            step = self.step(seen, previous)
            if not step.ego and following and seen.continues(following) and self._manifest.flow != "stored":
                yield Step(seen, following.observation, *self.pairer(seen.observation, following.observation))
            else:
                yield step
            previous = step

    def _camera_for(self, frame: Size, needed: bool) -> Camera | None:
        camera = self._camera
        if camera and (not camera.size or same_shape(camera.size, frame)):
            return camera.resized(frame)
        if needed and not self._warned:
            self._warned = True
            log.warning(
                "Depth and poses are not used: no `camera` is known for frames of %s. "
                "Give one in dataset.yaml, or to `load`.",
                size_text(frame),
            )
        return None


def _checked(flow: NDArray[Any], frame: Size) -> NDArray[np.float32]:
    flow = np.asarray(flow, np.float32)
    if flow.ndim != 3 or flow.shape[2] != 2 or not flow.size or not same_shape(size_of(flow), frame):
        raise InputError(
            f"The flow has shape {flow.shape}, for a frame of {size_text(frame)}. Give (H, W, 2)."
        )
    return flow

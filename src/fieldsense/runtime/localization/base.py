"""What every localiser does: frames in, one after another, and where each was taken out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fieldsense.engines.graph import Graph
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import Pose
from fieldsense.runtime.manifest import LocalizationManifest
from fieldsense.sensors.health import fault
from fieldsense.sensors.spec import RGB
from fieldsense.streams.stamps import Gaps, check_stamp


@dataclass(frozen=True, eq=False)
class Location:
    """Where a frame was taken. Poses are (4, 4), in OpenCV's axes and metres."""

    state: Literal["found", "tracked", "lost"] = "lost"
    """Found from this frame alone, tracked with the help of the previous one, or lost."""
    world_from_camera: Pose | None = None
    previous_from_current: Pose | None = None
    """The motion since the previous frame. None if that was lost, or lies before a gap."""
    quality: float = 0
    """From 0 to 1."""
    covariance: NDArray[np.float64] | None = None
    """(6, 6), of the position and of turns about the world's axes, if the model can tell."""
    labels: NDArray[np.uint8] | None = None
    """Positions in the model's `classes`, if it has a semantic stream."""
    landmarks: NDArray[np.float32] = field(default_factory=lambda: np.zeros((0, 2), np.float32))
    """(N, 2): the frame's pixels that agree with the map."""
    faults: Mapping[str, str] = field(default_factory=dict)


class Localizer:
    """Call it with each frame of a stream: `model(rgb=rgb, stamp=t)`. Give each stream its own."""

    def __init__(self, manifest: LocalizationManifest, graph: Graph, camera: Camera | None = None) -> None:
        self.manifest, self.graph, self.engine = manifest, graph, graph.variant.name
        self.classes, self.colors, self.camera = manifest.classes, manifest.colors, camera or manifest.camera
        self.reset()

    def reset(self) -> None:
        """Forget the earlier frames."""
        self._past: Any = None
        self._gaps = Gaps()

    def __call__(
        self, rgb: NDArray[Any], *, stamp: float | None = None, camera: Camera | None = None
    ) -> Location:
        """`stamp` is in seconds. `camera` is this frame's, if it is not the usual one."""
        check_stamp(stamp)
        reading = RGB.reading(rgb)
        past, self._past = None if self._gaps.before(stamp) else self._past, None
        if why := fault(reading, RGB):
            return Location(faults={"rgb": why})
        location, self._past = self._locate(reading, camera or self.camera, past)
        return location

    def _locate(self, rgb: NDArray[np.uint8], camera: Camera | None, past: Any) -> tuple[Location, Any]:
        """The answer, and the `past` of the next frame. That of a stream's first frame is None."""
        raise NotImplementedError

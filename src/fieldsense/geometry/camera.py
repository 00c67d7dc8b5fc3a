"""The pinhole camera. Pixel centres lie at whole coordinates, as in OpenCV."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt

Row = tuple[float, float, float, float]


class Camera(BaseModel):
    """Intrinsics in pixels, for frames of `size` (width, height) where that is given."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    fx: PositiveFloat
    fy: PositiveFloat
    cx: float
    cy: float
    size: tuple[PositiveInt, PositiveInt] | None = None
    distortion: tuple[float, ...] = ()
    baseline: PositiveFloat | None = None
    base_from_camera: tuple[Row, Row, Row, Row] | None = None

    @property
    def matrix(self) -> NDArray[np.float64]:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def coefficients(self) -> NDArray[np.float64]:
        """The distortion as OpenCV's fourteen."""
        return np.array([*self.distortion, *[0.0] * 14][:14])

    def rays(self, pixels: NDArray[np.floating[Any]]) -> NDArray[np.float64]:
        """Where the rays of (N, 2) pixels meet the plane at depth 1."""
        ideal = np.asarray(pixels, float)
        if any(self.distortion) and len(ideal):
            # OpenCV's usual five rounds leave a wide lens's corners pixels off.
            rounds = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-3
            ideal = np.reshape(
                cv2.undistortImagePoints(ideal[:, None], self.matrix, self.coefficients, None, rounds),
                (-1, 2),
            )
        return (ideal - (self.cx, self.cy)) / (self.fx, self.fy)

    def same_view(self, other: "Camera") -> bool:
        """Whether frames of the other, at our size, match ours to a pixel."""
        alike = abs((other.resized(self.size) if self.size else other).matrix - self.matrix).max() < 1
        return bool(alike and abs(other.coefficients - self.coefficients).max() < 1e-3)

    def resized(self, size: tuple[int, int]) -> "Camera":
        """The same camera for frames of another (width, height)."""
        width, height = self.size or size
        sx, sy = size[0] / width, size[1] / height
        centre = {"cx": (self.cx + 0.5) * sx - 0.5, "cy": (self.cy + 0.5) * sy - 0.5}
        return self.model_copy(update={"fx": self.fx * sx, "fy": self.fy * sy, "size": size, **centre})

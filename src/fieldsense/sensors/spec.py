"""What a sensor delivers, and the one form that its frames take inside the library."""

import re
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PositiveFloat

from fieldsense.errors import InputError
from fieldsense.geometry.camera import Camera
from fieldsense.sensors.registration import Registration

Reading = NDArray[Any]
"""(H, W, C). uint8 for 8-bit images, otherwise finite float32. Depth is in metres, and 0 where unknown."""

_NO_RETURN = 65535
_MEASUREMENT = re.compile(r"(?<![a-z])(depth|disparity|hha|jet|ndvi|evi)(?![a-z])", re.IGNORECASE)


class Sensor(BaseModel):
    """A sensor as training saw it.

    `scale` is metres per stored unit of depth. `span` holds the values that the network sees as black
    and white, in metres for depth. It is fixed in training, so that no frame is scaled by its own contents.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    name: str
    kind: Literal["image", "depth"] = "image"
    channels: Literal[1, 3] = 3
    dtype: Literal["uint8", "uint16", "int32", "float32"] = "uint8"
    scale: PositiveFloat | None = None
    span: tuple[float, float] = (0, 255)
    camera: Camera | None = None
    registration: Registration | None = None
    photo: bool | None = None

    @property
    def is_photo(self) -> bool:
        """Whether its levels are light. Exposure and haze do not change a picture of depth, or an index."""
        return self.kind == "image" and (
            not _MEASUREMENT.search(self.name) if self.photo is None else self.photo
        )

    def reading(self, pixels: NDArray[Any], scale: float | None = None) -> Reading:
        """Check an (H, W[, C]) frame and convert it. `scale` states the unit of integer depth."""
        pixels = self._with_channels(np.asarray(pixels))
        if self.kind == "depth":
            return self._metres(pixels, scale)
        if pixels.dtype != self.dtype and not (self.dtype == "float32" and pixels.dtype.kind == "f"):
            raise InputError(
                f"{self.name} has {pixels.dtype} pixels, but {self.dtype} is expected. "
                "Give frames of the type that training saw."
            )
        if self.dtype == "uint8":
            return pixels
        low, high = self.span
        return np.nan_to_num(pixels.astype(np.float32), copy=False, nan=low, neginf=low, posinf=high)

    def _with_channels(self, pixels: NDArray[Any]) -> NDArray[Any]:
        shape = pixels.shape
        if pixels.ndim == 2:
            pixels = pixels[..., None]
        if pixels.ndim == 3 and pixels.size and pixels.shape[2] <= 4:
            pixels = pixels[..., : 3 if pixels.shape[2] >= 3 else 1]  # without alpha
            if pixels.shape[2] <= self.channels:
                return pixels if pixels.shape[2] == self.channels else pixels.repeat(3, axis=2)
            first = pixels[..., :1]
            if np.array_equal(pixels, first.repeat(3, axis=2), equal_nan=True):  # grey saved as colour
                return first
        wanted = "(H, W)" if self.channels == 1 else "(H, W, 3)"
        raise InputError(f"{self.name} has shape {shape}, but {wanted} is expected.")

    def _metres(self, pixels: NDArray[Any], scale: float | None) -> Reading:
        if scale is not None and not 0 < scale < np.inf:
            raise InputError(f"The scale of {self.name} must be above 0, not {scale}.")
        if pixels.dtype.kind == "f":
            valid = np.isfinite(pixels) & (pixels > 0)
            return np.where(valid, pixels * (scale or 1), 0).astype(np.float32, copy=False)
        scale = scale or (self.scale if pixels.dtype == self.dtype else None)
        if scale is None:
            raise InputError(
                f"{self.name} is {pixels.dtype} in an unknown unit (training saw {self.dtype}). "
                f'Give float metres, or state the metres per unit: scales={{"{self.name}": 0.001}} '
                f"or --scale {self.name}=0.001."
            )
        metres = np.multiply(pixels, scale, dtype=np.float32)
        if pixels.dtype != np.uint8:
            metres[(pixels == _NO_RETURN) | (pixels < 0)] = 0
        return metres


RGB = Sensor(name="rgb")

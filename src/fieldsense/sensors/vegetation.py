"""Vegetation indices, as Valada et al. give them to UpNet. The scales are fixed, never a frame's own.

Readings are named `nir`, `rgb`, `red`, `green`, `blue` or `filtered`, and are aligned already. `filtered` is
a consumer camera with a red filter in place of its NIR-cut one: green and blue see NIR, and red sees both.
"""

from collections.abc import Collection, Mapping

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.errors import InputError
from fieldsense.sensors.sizes import size_of, size_text
from fieldsense.sensors.spec import Reading

CHANNELS = {"ndvi": 1, "evi": 1, "nrg": 3}

ROLES = "nir", "rgb", "red", "green", "blue", "filtered"

_BANDS = {"ndvi": ("nir", "red"), "evi": ("nir", "red", "blue"), "nrg": ("nir", "red", "green")}
_SOURCES = {
    "nir": ("nir", "filtered"),
    "red": ("red", "rgb", "filtered"),
    "green": ("green", "rgb"),
    "blue": ("blue", "rgb"),
}
_LEAST_DENOMINATOR = 0.1
"""Blue sky takes EVI's denominator through zero, which would flip the sign. Land stays far above this."""


def sources(name: str, available: Collection[str], first: Collection[str] = ()) -> dict[str, str]:
    """For each band of the index, which of the `available` sensors gives it. `first` are preferred."""
    if name not in _BANDS:
        raise InputError(f"{name} is not a vegetation index. Choose from: {', '.join(_BANDS)}.")
    chosen = {}
    for band in _BANDS[name]:
        if found := [sensor for sensor in _SOURCES[band] if sensor in available]:
            chosen[band] = min(found, key=lambda sensor: sensor not in first)
        elif band != "blue":  # EVI has a form without it
            raise InputError(f"{name} needs a {band} band. Add a sensor named {' or '.join(_SOURCES[band])}.")
    return chosen


def index(
    name: str, readings: Mapping[str, Reading], whites: Mapping[str, float] | None = None
) -> NDArray[np.float32]:
    """NDVI or EVI as (H, W, 1) from -1 to 1, or NRG as (H, W, 3) from 0 to 1.

    `whites` holds each sensor's value for a reflectance of 1: by default 255 for uint8, and otherwise 65535.
    """
    chosen = sources(name, readings)
    sizes = {sensor: size_text(size_of(readings[sensor])) for sensor in chosen.values()}
    if len(set(sizes.values())) > 1:
        listed = " and ".join(f"{sensor} is {size}" for sensor, size in sizes.items())
        raise InputError(f"{name} needs bands of one size, but {listed}. Register them first.")
    bands = {
        band: _reflectance(band, sensor, readings[sensor], (whites or {}).get(sensor))
        for band, sensor in chosen.items()
    }
    if name == "nrg":
        return np.asarray(cv2.merge(list(bands.values())), np.float32)
    nir, red = bands["nir"], bands["red"]
    if name == "ndvi":
        values = (nir - red) / np.maximum(nir + red, 1e-12)
    elif "blue" in bands:  # the constants of MODIS
        values = 2.5 * (nir - red) / np.maximum(nir + 6 * red - 7.5 * bands["blue"] + 1, _LEAST_DENOMINATOR)
    else:  # EVI2 (Jiang et al., 2008)
        values = 2.5 * (nir - red) / (nir + 2.4 * red + 1)
    return np.clip(values, -1, 1)[..., None]


def picture(name: str, readings: Mapping[str, Reading], whites: Mapping[str, float] | None = None) -> Reading:
    """The index in 8 bits, with its whole range spread from 0 to 255."""
    values = index(name, readings, whites)
    gain, offset = (255, 0) if name == "nrg" else (127.5, 127.5)
    return cv2.convertScaleAbs(values, alpha=gain, beta=offset).reshape(values.shape)


def _reflectance(band: str, sensor: str, reading: Reading, white: float | None) -> NDArray[np.float32]:
    if white is None:
        white = 255 if reading.dtype == np.uint8 else 65535
    if not 1e-6 <= white <= 1e12:
        raise InputError(f"The white level of {sensor} is {white}. Give its value for a reflectance of 1.")

    def channel(position: int) -> NDArray[np.float32]:
        values = reading[..., position].astype(np.float32)
        # Unlike clip, these also drop NaN.
        np.fmin(np.fmax(values, 0, out=values), white, out=values)
        return np.divide(values, white, out=values)

    if reading.shape[2] == 1:
        if sensor in ("rgb", "filtered"):
            raise InputError(f"{sensor} is grey, so it has no {band} band. Give its frames in colour.")
        return channel(0)
    if band != "nir" and sensor != "filtered":
        return channel(("red", "green", "blue").index(band))
    nir = np.divide(channel(1) + channel(2), 2, dtype=np.float32)  # also right for grey saved as colour
    return nir if band == "nir" else np.maximum(channel(0) - nir, 0)

"""Learning from its files what a sensor delivers, and refusing what would be a guess."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fieldsense.errors import InputError
from fieldsense.sensors.derived import BY_NAME
from fieldsense.sensors.sizes import Size, size_of
from fieldsense.sensors.spec import Reading, Sensor

if TYPE_CHECKING:
    from fieldsense.datasets.description import Description

Item = TypeVar("Item")

PLAUSIBLE_DEPTH_M = (0.05, 300)
_PROBED_FRAMES = 24
_USUAL_SENSORS = ("rgb", "depth", "nir", "thermal", *BY_NAME)
_LABEL_WORDS = re.compile(
    r"label|mask|annot|semantic|instance|panoptic|truth|overlay|(?<![a-z])(gt|seg|ann(?![a-z]))",
    re.IGNORECASE,
)


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` items, evenly spaced."""
    count = min(count, len(items))
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]


def named_like_labels(name: str) -> bool:
    return bool(_LABEL_WORDS.search(name))


def probe_sensor(name: str, files: Sequence[Path], description: Description) -> tuple[Sensor, Size]:
    """A sensor and its usual size, from a sample of its files. The odd one out is reported when read."""
    folder, entry = files[0].parent, description.entry(name)
    patches, sizes = _sample(name, files, description)
    dtype: Any = _commonest([patch.dtype.name for patch in patches])
    patches = [patch for patch in patches if patch.dtype == dtype]
    size = _commonest(sizes)
    colored = any((np.ptp(patch, axis=2) > 0).any() for patch in patches if patch.shape[2] == 3)
    depth = description.is_depth(name)
    undeclared = name not in description.sensors and name not in _USUAL_SENSORS
    if undeclared and (named_like_labels(name) or _look_like_labels(patches)):
        raise InputError(
            f"{folder} looks like labels, which must not be an input. In {description.path}, add "
            f"`exclude: [{name}]` to leave it out, or `sensors: {{{name}: {{}}}}` if it is a sensor."
        )
    if depth and colored:
        raise InputError(
            f"{folder} holds pictures in colour, not distances. Export the raw depth, or add "
            f"`sensors: {{{name}: {{kind: image}}}}` to {description.path}."
        )
    if depth and dtype != "float32" and not entry.scale:
        raise InputError(
            f"{folder} holds {dtype} depth in an unknown unit. State the metres per unit in "
            f"{description.path}. For millimetres: sensors: {{{name}: {{scale: 0.001}}}}"
        )
    sensor = Sensor(
        name=name,
        kind="depth" if depth else "image",
        channels=3 if colored or (name == "rgb" and not depth) else 1,
        dtype=dtype,
        scale=entry.scale,
        photo=entry.photo,
        camera=entry.camera and entry.camera.resized(entry.camera.size or size),
        registration=description.registration(name),
    )
    if depth or sensor.dtype != "uint8":
        values = [sensor.reading(patch, entry.scale) if depth else patch for patch in patches]
        sensor = sensor.model_copy(update={"span": span_of(values, depth)})
    return sensor, size


def median_depth(reading: Reading) -> float | None:
    known = _thinned(reading)
    return float(np.median(known[known > 0])) if known.any() else None


def depth_fault(sensor: Sensor, medians_m: Sequence[float], description: Description) -> str | None:
    """Why a sensor's unit cannot be right, given the median distance of each frame that has one."""
    if not medians_m:
        return f"{sensor.name} has no valid distance in any frame of {description.root}. Export it again."
    median, scale = float(np.median(medians_m)), sensor.scale or 1
    if sensor.dtype == "uint8" and 255 * scale < 0.5:
        return (
            f"{sensor.name} is 8-bit, so at scale {scale:g} it reaches only {255 * scale:.2g} m. If 16-bit "
            f"depth was cut to 8 bits, export it again; otherwise correct the scale in {description.path}."
        )
    if PLAUSIBLE_DEPTH_M[0] <= median <= PLAUSIBLE_DEPTH_M[1]:
        return None
    likely = min((0.001, 1), key=lambda unit: abs(np.log(median / scale * unit / 3)))
    return (
        f"{sensor.name} has a median distance of {median:.4g} m, so its unit must be wrong. State the metres "
        f"per stored unit in {description.path}, as in sensors: {{{sensor.name}: {{scale: {likely}}}}}"
    )


def _sample(
    name: str, files: Sequence[Path], description: Description
) -> tuple[list[NDArray[Any]], list[Size]]:
    patches, sizes, faults = [], [], []
    for path in spread(files, _PROBED_FRAMES):
        try:
            pixels = description.layout.decode(name, path).pixels
        except InputError as fault:
            faults.append(fault)
        else:
            patches.append(_thinned(pixels).copy())
            sizes.append(size_of(pixels))
    if not patches:
        raise faults[0]
    return patches, sizes


def _thinned(pixels: NDArray[Any]) -> NDArray[Any]:
    step = max(1, min(pixels.shape[:2]) // 100)
    return pixels[::step, ::step]


def _commonest(items: list[Item]) -> Item:
    return max(items, key=items.count)


def _look_like_labels(patches: Sequence[NDArray[Any]]) -> bool:
    """A few flat regions in every frame, which no real sensor gives."""
    return all(
        (patch[1:] == patch[:-1]).sum() > 0.7 * patch.size and len(np.unique(patch[..., 0])) <= 32
        for patch in patches
    ) and any(np.ptp(patch) for patch in patches)


def span_of(patches: Sequence[NDArray[Any]], depth: bool) -> tuple[float, float]:
    """Nearly all values, so that a few hot or dead pixels do not flatten the rest."""
    values = np.concatenate([patch.ravel() for patch in patches])
    values = values[values > 0 if depth else np.isfinite(values)]
    if not values.size:
        return 0, 1
    low, high = np.percentile(values, [0.1, 99.9]).tolist()
    return low, high if high > low else low + max(1, abs(low))

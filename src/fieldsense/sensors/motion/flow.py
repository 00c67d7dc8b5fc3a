"""Optical flow from the current frame to the previous one: by DIS, or by an ONNX model of the user's."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.errors import InputError
from fieldsense.formats.flow import Flow
from fieldsense.sensors.monocular import MEAN_AND_SPREAD, Pixels, brief, open_onnx
from fieldsense.sensors.sizes import Size, size_of, size_text

Rgb = NDArray[np.uint8]
Estimator = Callable[[Rgb, Rgb], Flow]
"""From the current frame and the previous one. Any thread may call it."""

_SMALL = 60_000
"""Frames of fewer pixels are matched at their full size, and others at half of it."""


def grey(rgb: Rgb) -> NDArray[np.uint8]:
    return np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.uint8)


def dis_flow(current: Rgb, previous: Rgb) -> Flow:
    """Dense inverse search (Kroeger et al., 2016)."""
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    search.setFinestScale(int(current[..., 0].size >= _SMALL))
    return np.asarray(search.calc(grey(current), grey(previous), None), np.float32)  # type: ignore[call-overload]


def resized_flow(flow: Flow, size: Size) -> Flow:
    """For frames of `size`."""
    if size_of(flow) == size:
        return flow
    return np.asarray(cv2.resize(flow, size) * np.divide(size, size_of(flow), dtype=np.float32), np.float32)


class FlowModel:
    """It takes two (1, 3, H, W) images, scaled as `pixels` says. Its last (1, 2, H, W) output is the flow."""

    def __init__(self, path: Path, pixels: Pixels, threads: int | None = None) -> None:
        self._path, (self._run, inputs, _) = path, open_onnx(path, "flow", threads)
        shapes = [[dim.dim_value for dim in value.type.tensor_type.shape.dim] for value in inputs]
        if len(shapes) != 2 or any(len(shape) != 4 or shape[1] not in (0, 3) for shape in shapes):
            raise InputError(f"{path} takes inputs shaped {shapes}. Export it with two, each (1, 3, H, W).")
        self._names, self._sides = [value.name for value in inputs], shapes[0][:1:-1]
        self._mean, self._spread = (np.array(values, np.float32) for values in MEAN_AND_SPREAD[pixels])

    def __call__(self, current: Rgb, previous: Rgb) -> Flow:
        width, height = (
            side or -(-own // 8) * 8 for side, own in zip(self._sides, size_of(current), strict=True)
        )
        scaled = (
            (cv2.resize(rgb, (width, height)) - self._mean) / self._spread for rgb in (current, previous)
        )
        feed = {name: x.transpose(2, 0, 1)[None].copy() for name, x in zip(self._names, scaled, strict=True)}
        try:
            outputs = self._run(feed)
        except Exception as error:  # the engine's errors share no other base
            raise InputError(
                f"{self._path} failed at {size_text((width, height))}: {brief(error)}. Export it again."
            ) from error
        flows = [output for output in outputs if output.ndim == 4 and output.shape[1] == 2]
        if not flows:
            raise InputError(f"{self._path} gives no output of shape (1, 2, H, W). Give an ONNX flow model.")
        return resized_flow(
            np.ascontiguousarray(flows[-1][0].transpose(1, 2, 0), np.float32), size_of(current)
        )

"""Depth from one image, through an ONNX depth model of the user's."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, get_args

import cv2
import numpy as np
import onnx
from numpy.typing import NDArray

from fieldsense.engines.variants import VARIANTS, Session
from fieldsense.errors import InputError
from fieldsense.sensors.sizes import Size, resize, size_of, size_text
from fieldsense.sensors.spec import Reading, Sensor

Value = onnx.ValueInfoProto
Output = Literal["metres", "relative-inverse"]
Pixels = Literal["imagenet", "0..1", "-1..1", "0..255"]

MEAN_AND_SPREAD = {
    "imagenet": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "0..1": (0, 255),
    "-1..1": (127.5, 127.5),
    "0..255": (0, 1),
}
_TILE = 224
"""Transformers need sides that are multiples of 14 or 16, and convolutional networks of 32."""


class DepthModel:
    """`output` says what the model gives. A file does not tell, so there is no default.

    `pixels` is the scaling of RGB that it expects, unless it takes bytes. `size` sets the sides that its
    graph leaves free. Any thread may call it.
    """

    def __init__(
        self,
        path: Path,
        output: Output,
        pixels: Pixels = "imagenet",
        size: Size | None = None,
        threads: int | None = None,
    ) -> None:
        for name, given, choices in ("output", output, Output), ("pixels", pixels, Pixels):
            if given not in get_args(choices):
                raise InputError(
                    f"The {name} of {path} is {given}. Use one of: {', '.join(get_args(choices))}."
                )
        self.path, self.metric, self._size = path, output == "metres", size
        self._run, inputs, outputs = open_onnx(path, "depth", threads)
        self._input, self._dtype, self._planar, self._sides = _image_input(inputs, path)
        if size and any(side not in (0, wanted) for side, wanted in zip(self._sides, size, strict=True)):
            raise InputError(
                f"{path} takes images of a fixed size, not {size_text(size)}. Leave the size out."
            )
        scaling = MEAN_AND_SPREAD["0..255" if self._dtype == np.uint8 else pixels]
        self._mean, self._spread = (np.array(values, np.float32) for values in scaling)
        names = [value.name.lower() for value in outputs]
        self._output = next((place for place, name in enumerate(names) if "depth" in name), 0)

    def __call__(self, image: Reading) -> Reading:
        """(H, W, 1) float32 for an 8-bit image. If `metric`, it is depth: metres, and 0 where unknown.

        Otherwise it is no depth, but an image from 0 (the frame's farthest) to 1 (its nearest): such a
        model's scale and shift are arbitrary in each frame, so no distance can be had from it.
        """
        values = self._predict(image)
        if not self.metric:
            known = values[np.isfinite(values)]
            far, near = np.percentile(known, [0.5, 99.5]).tolist() if known.size else (0, 0)
            values = ((values - far) / ((near - far) or 1)).clip(0, 1)
        # NaN spreads to every pixel that it touches, so no hole is blended into a distance.
        return np.nan_to_num(cv2.resize(values, size_of(image)), copy=False)[..., None]

    def check(self, images: Iterable[Reading]) -> None:
        """Refuse an `output` that most of these images contradict. A scene's bottom is seldom its far end."""
        votes = []
        for image in images:
            values = np.nan_to_num(self._predict(image))
            top, _, bottom = (float(np.median(band)) for band in np.array_split(values, 3))
            less, more = (bottom, top) if self.metric else (top, bottom)
            votes.append(less - more > 0.25 * abs(more))
        if sum(votes) > 0.75 * len(votes):
            stated, other = get_args(Output)[:: 1 if self.metric else -1]
            raise InputError(
                f"Read as {stated}, {self.path} puts the bottom of the images beyond their top. "
                f"It seems to give {other}: state that as its output."
            )

    def _predict(self, image: Reading) -> NDArray[np.float32]:
        """At the model's own size, and NaN where unknown."""
        if image.dtype != np.uint8:
            raise InputError(f"{self.path} needs 8-bit images, not {image.dtype}. Give it the colour camera.")
        size = self._size_for(size_of(image))
        scaled = (resize(image, Sensor(name="image"), size) - self._mean) / self._spread
        scaled = np.broadcast_to(scaled, (1, size[1], size[0], 3))
        batch = np.ascontiguousarray(scaled.transpose(0, 3, 1, 2) if self._planar else scaled, self._dtype)
        try:
            result = np.asarray(self._run({self._input: batch})[self._output], np.float32)
        except Exception as error:
            raise InputError(
                f"{self.path} failed on an image of {size_text(size)}: {brief(error)}. "
                "State the size that it was made for."
            ) from error
        values = result.squeeze()
        if values.ndim != 2 or min(values.shape) < 4:
            raise InputError(
                f"{self.path} gives shape {result.shape}, not one map. Give an ONNX depth model."
            )
        known = np.isfinite(values) & (values > 0 if self.metric else True)
        return np.where(known, values, np.float32(np.nan))

    def _size_for(self, frame: Size) -> Size:
        fixed = [side / own for side, own in zip(self._sides, frame, strict=True) if side]
        zoom = fixed[0] if fixed else 2 * _TILE / min(frame)
        free = self._size or [_TILE * min(max(round(own * zoom / _TILE), 1), 8) for own in frame]
        return self._sides[0] or free[0], self._sides[1] or free[1]


def open_onnx(path: Path, kind: str, threads: int | None) -> tuple[Session, list[Value], list[Value]]:
    """A user's model, with its inputs and its outputs."""
    variant = VARIANTS["onnxruntime-fp32"]
    try:
        model = onnx.load_model(path, format="protobuf")
        run = variant.backend.compile_graph(model.SerializeToString(), variant, {}, threads, 1)
    except Exception as error:  # these libraries' errors share no other base
        raise InputError(f"{path} cannot be opened: {brief(error)}. Give an ONNX {kind} model.") from error
    weights = {tensor.name for tensor in model.graph.initializer}
    return run, [value for value in model.graph.input if value.name not in weights], list(model.graph.output)


def _image_input(inputs: list[Value], path: Path) -> tuple[str, np.dtype[Any], bool, Size]:
    """The name, the type, whether channels come first, and the (width, height) with 0 where free."""
    shapes = [[max(dim.dim_value, 0) for dim in value.type.tensor_type.shape.dim] for value in inputs]
    match shapes:
        case [[0 | 1, 3, height, width]]:
            planar = True
        case [[0 | 1, height, width, 3]]:
            planar = False
        case [[0 | 1, 0, height, width]]:
            planar = True
        case _:
            raise InputError(
                f"{path} takes {', '.join(value.name for value in inputs) or 'nothing'}, shaped {shapes}. "
                "Export it with one input, (1, 3, H, W) or (1, H, W, 3)."
            )
    dtype = onnx.helper.tensor_dtype_to_np_dtype(inputs[0].type.tensor_type.elem_type)
    return inputs[0].name, dtype, planar, (width, height)


def brief(error: Exception) -> str:
    return " ".join(str(error).split())[:200].rstrip(".")

"""LabelMe: a JSON file for each image."""

import base64
import io
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fieldsense.formats.annotations.canvas import canvas_size, draw, parsing
from fieldsense.formats.annotations.shapes import Patch, Size, ellipse, polygon, rectangle
from fieldsense.formats.documents import read_text
from fieldsense.formats.orientation import Decoded

_NO_AREA = ("point", "points", "line", "linestrip")


def read_labelme(path: Path) -> Decoded:
    with parsing(path, "LabelMe JSON"):
        document = json.loads(read_text(path))
        size = canvas_size(document["imageWidth"], document["imageHeight"])
        areas = (shape for shape in document["shapes"] if shape.get("shape_type") not in _NO_AREA)
        return draw(path, size, ((shape["label"], _patch(shape, size)) for shape in areas))


def _patch(shape: dict[str, Any], size: Size) -> Patch:
    points = shape["points"]
    match shape.get("shape_type") or "polygon":
        case "rectangle" if len(points) == 2:
            return rectangle(points[0], points[1], size)
        case "polygon" | "rectangle" | "oriented_rectangle" | "rotation":  # forks save all four corners
            return polygon(points, size)
        case "circle":
            radius = math.dist(*points)
            return ellipse(points[0], (radius, radius), size)
        case "mask":
            with Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"]) as image:
                return Patch(int(points[0][0]), int(points[0][1]), np.asarray(image.convert("L")) > 0)
        case other:
            raise ValueError(f"a shape is a {other}, and not a polygon, rectangle, circle or mask")

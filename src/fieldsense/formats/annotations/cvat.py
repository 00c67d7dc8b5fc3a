"""CVAT for images: one XML file of shapes for many images."""

import re
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from fieldsense.errors import InputError
from fieldsense.formats.annotations.canvas import Annotation, canvas_size, draw, parsing, within
from fieldsense.formats.annotations.shapes import Patch, Size, ellipse, polygon, rectangle, unpack_runs
from fieldsense.formats.orientation import Decoded

_AREAS = ("polygon", "mask", "box", "ellipse")


def list_cvat(path: Path) -> list[Annotation]:
    """The images that have a shape with an area."""
    with parsing(path, "CVAT XML"):
        root, found = ElementTree.parse(path).getroot(), []
        if root.find("track") is not None:
            raise InputError(f"{path} is CVAT for video. Export it as CVAT for images.")
        for image in root.findall("image"):
            if any(shape.tag in _AREAS for shape in image):
                frame, place = within(path, image.attrib["name"])
                found.append(Annotation(frame, place, partial(_read, place, image)))
        return found


def _read(path: Path, image: ElementTree.Element) -> Decoded:
    with parsing(path, "CVAT XML"):
        size = canvas_size(image.attrib["width"], image.attrib["height"])
        shapes = sorted((s for s in image if s.tag in _AREAS), key=lambda s: int(s.get("z_order", 0)))
        return draw(path, size, ((shape.attrib["label"], _patch(shape, size)) for shape in shapes))


def _patch(shape: ElementTree.Element, size: Size) -> Patch:
    given, degrees = shape.attrib, float(shape.get("rotation", 0))

    def pair(x: str, y: str) -> tuple[float, float]:
        return float(given[x]), float(given[y])

    match shape.tag:
        case "polygon":
            return polygon(re.split("[,;]", given["points"]), size)
        case "box":
            return rectangle(pair("xtl", "ytl"), pair("xbr", "ybr"), size, degrees)
        case "ellipse":
            return ellipse(pair("cx", "cy"), pair("rx", "ry"), size, degrees)
        case _:
            (left, top), (width, height) = pair("left", "top"), canvas_size(*pair("width", "height"))
            counts = [int(count) for count in given["rle"].split(",")]
            return Patch(int(left), int(top), unpack_runs(counts, (height, width)))

"""COCO: one JSON file of polygons and run-length masks for many images."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fieldsense.errors import InputError
from fieldsense.formats.annotations.canvas import Annotation, canvas_size, draw, parsing, within
from fieldsense.formats.annotations.shapes import Patch, Size, polygon, rectangle, unpack_runs
from fieldsense.formats.orientation import Decoded

Entry = Mapping[str, Any]


def list_coco(path: Path, document: Entry) -> list[Annotation]:
    """The images that have a shape. Captions are none, nor is the box around key points."""
    with parsing(path, "COCO"):
        names = {category["id"]: category["name"] for category in document.get("categories", ())}
        images, shapes = {image["id"]: image for image in document["images"]}, defaultdict(list)
        for entry in document["annotations"]:
            if "segments_info" in entry:
                raise InputError(f"{path} is COCO's panoptic format. Export instances instead.")
            if entry.get("segmentation") or (entry.get("bbox") and not entry.get("keypoints")):
                if entry["category_id"] not in names or entry["image_id"] not in images:
                    raise ValueError(
                        f"annotation {entry.get('id')} names an image or category that is not listed"
                    )
                shapes[entry["image_id"]].append((names[entry["category_id"]], entry))
        found = []
        for number, own in shapes.items():
            frame, place = within(path, images[number]["file_name"])
            found.append(Annotation(frame, place, partial(_read, place, images[number], own)))
        return found


def expand_counts(text: str) -> list[int]:
    """Compressed counts: signed numbers, five bits a character, and from the fourth on as differences."""
    counts: list[int] = []
    value = shift = 0
    for code in (ord(character) - 48 for character in text):
        value, shift = value | (code & 31) << shift, shift + 5
        if not code & 32:
            signed = value - (1 << shift if code & 16 else 0)
            counts.append(signed + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts


def _read(path: Path, image: Entry, entries: Sequence[tuple[str, Entry]]) -> Decoded:
    with parsing(path, "COCO"):
        size = canvas_size(image["width"], image["height"])
        shapes = [(name, list(_patches(entry, size))) for name, entry in entries]
        # COCO has no order of depth. This way a stone on a trail is not lost under it.
        shapes.sort(key=lambda shape: -sum(np.count_nonzero(patch.pixels) for patch in shape[1]))
        return draw(path, size, ((name, patch) for name, patches in shapes for patch in patches))


def _patches(entry: Entry, size: Size) -> Iterator[Patch]:
    outline = entry.get("segmentation")
    if not outline:
        x, y, width, height = entry["bbox"]
        degrees = (entry.get("attributes") or {}).get("rotation", 0)  # CVAT's
        yield rectangle((x, y), (x + width, y + height), size, degrees)
    elif isinstance(outline, list):
        yield from (polygon(part, size) for part in outline if part)
    else:
        (height, width), counts = outline["size"], outline["counts"]
        if (width, height) != size:
            raise ValueError(f"a mask is {width}x{height}, and its image {size[0]}x{size[1]}")
        yield Patch(0, 0, unpack_runs(expand_counts(counts) if isinstance(counts, str) else counts, size).T)

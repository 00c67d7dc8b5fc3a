"""Finding, in a split, what labelling tools saved there."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from fieldsense.errors import InputError
from fieldsense.formats.annotations.canvas import Annotation, parsing
from fieldsense.formats.annotations.coco import list_coco
from fieldsense.formats.annotations.cvat import list_cvat
from fieldsense.formats.annotations.labelmap import LABELMAP, MASKS, read_labelmap, read_mapped
from fieldsense.formats.annotations.labelme import read_labelme
from fieldsense.formats.documents import read_text
from fieldsense.streams.folders import files, image_files, subfolders

_HEAD = 4096
_DEPTH = 4
"""Of the folders in labels/, which also ends a link that leads back up."""


def find_annotations(labels: Path) -> dict[str, Annotation]:
    """By frame: those anywhere in a split's `labels` folder, in the split itself, or beside its images."""
    split, found = labels.parent, dict[str, Annotation]()
    beside = [split, *(split / name for name in subfolders(split) if name != labels.name)]
    for folder in [*_tree(labels), *beside]:
        for annotation in _in_folder(folder, labels in (folder, *folder.parents)):
            if (other := found.setdefault(annotation.frame, annotation)) is not annotation:
                raise labelled_twice(other.path, annotation)
    return found


def labelled_twice(path: Path, annotation: Annotation) -> InputError:
    return InputError(f"{path} and {annotation.path} both label frame {annotation.frame}. Remove one.")


def _tree(folder: Path, depth: int = _DEPTH) -> Iterator[Path]:
    yield folder
    for name in subfolders(folder) if depth else ():
        yield from _tree(folder / name, depth - 1)


def _in_folder(folder: Path, for_labels: bool) -> Iterator[Annotation]:
    for path in sorted(files(folder, (".json", ".xml"))):
        with parsing(path, path.suffix[1:].upper()), path.open("rb") as file:
            head = file.read(_HEAD)
        if path.suffix.lower() == ".xml":
            yield from list_cvat(path) if b"<annotations" in head else ()
        else:
            yield from _in_json(path, head, for_labels)
    if for_labels and (folder / MASKS).is_dir():
        labelmap = read_labelmap(folder / LABELMAP)
        for path in (path for inner in _tree(folder / MASKS) for path in image_files(inner)):
            yield Annotation(path.stem, path, partial(read_mapped, path, labelmap))


def _in_json(path: Path, head: bytes, for_labels: bool) -> list[Annotation]:
    """Other JSON is passed over. LabelMe's may hold its whole image, so its start must do to tell it."""
    labelme = [Annotation(path.stem, path, partial(read_labelme, path))]
    if b'"shapes"' in head and b'"flags"' in head:
        return labelme
    try:
        with parsing(path, "JSON"):
            document = json.loads(read_text(path))
    except InputError:
        if for_labels or b'"categories"' in head or b'"images"' in head:
            raise
        return []
    keys = document.keys() if isinstance(document, dict) else set()
    if {"shapes", "imageWidth"} <= keys:
        return labelme
    return list_coco(path, document) if {"images", "annotations"} <= keys else []

"""DAVIS, and the layout of Cityscapes-Motion and KITTI-Motion."""

from pathlib import Path

from fieldsense.errors import InputError
from fieldsense.formats.documents import read_text
from fieldsense.streams.folders import subfolders
from fieldsense.streams.sequences import TRIPLE

_DAVIS_LISTS = {"train": "train.txt", "test": "val.txt"}
"""Its validation set is what papers report, so training must not see it."""


def is_davis(root: Path) -> bool:
    return all((root / name).is_dir() for name in ("JPEGImages", "Annotations", "ImageSets")) and any(
        (root / "JPEGImages" / size).is_dir() for size in ("480p", "1080p", "Full-Resolution")
    )


def is_public_motion(root: Path) -> bool:
    return is_davis(root) or any((folder / TRIPLE["rgb"]).is_dir() for folder in (root, root / "train"))


def davis_sequences(root: Path, split: str) -> dict[str, dict[str, Path]]:
    """The folders of frames and of masks. The lists are those of 2016, if there are both."""
    sizes = subfolders(root / "JPEGImages")
    size = "480p" if "480p" in sizes else sizes[0]
    if split not in _DAVIS_LISTS:
        return {}
    lists = [root / "ImageSets" / folder / _DAVIS_LISTS[split] for folder in (size, "2016", "2017")]
    if not (path := next(filter(Path.is_file, lists), None)):
        raise InputError(
            f"{root} looks like DAVIS, but has no {lists[0].name} in ImageSets. Unpack the whole of it."
        )
    entries = (Path(line.split()[0]) for line in read_text(path).splitlines() if line.strip())
    names = dict.fromkeys(entry.parent.name or entry.name for entry in entries)
    return {
        name: {"rgb": root / "JPEGImages" / size / name, "motion": root / "Annotations" / size / name}
        for name in names
    }

"""Where a segmentation data set keeps its files, and how they decode. This one is ours."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from fieldsense.datasets.annotations import find_annotations, labelled_twice
from fieldsense.datasets.probing import named_like_labels
from fieldsense.errors import InputError
from fieldsense.formats.annotations.canvas import Annotation
from fieldsense.formats.annotations.labelmap import MASKS
from fieldsense.formats.images import decode
from fieldsense.formats.masks import read_mask
from fieldsense.formats.orientation import Decoded
from fieldsense.streams.folders import files, image_files, pair, subfolders
from fieldsense.streams.stamps import order

SPLITS = ("train", "val", "test")
LABELS = "labels"

Files = dict[str, dict[str, Path]]
"""Frame name -> sensor or LABELS -> file. A frame may lack some."""


def labelled_frames(split: Path) -> set[str]:
    """The names of those that have a mask, or shapes from a tool."""
    return {path.stem for path in image_files(split / LABELS)} | find_annotations(split / LABELS).keys()


class Layout:
    """SPLIT/SENSOR/NAME.ext, with SPLIT/labels/NAME.png or a tool's files. Public data sets subclass it."""

    usual: tuple[str, ...] | None = None
    """The sensors to use when none are asked for, if not all."""
    labelled = True

    def __init__(self, root: Path) -> None:
        self.root = root

    def splits(self) -> tuple[str, ...]:
        """Those with labels. Refuses a folder that has none."""
        if splits := tuple(split for split in SPLITS if (self.root / split).is_dir()):
            return splits
        raise InputError(
            f"{self.root} has no {', '.join(SPLITS)} folder. "
            "Put frames in train/rgb/ and their masks in train/labels/."
        )

    def sensors(self) -> list[str]:
        folder = self.root / self.splits()[0]
        names = [name for name in subfolders(folder) if any(image_files(folder / name))]
        if self.labelled and LABELS not in names and not self._annotated(self.splits()[0]):
            alike = [name for name in names if named_like_labels(name)]
            remedy = "Put a PNG there for each labelled frame, or what LabelMe, CVAT or COCO's tools saved."
            if archive := next(files(folder / LABELS, (".zip",)), None):
                remedy = f"Unpack {archive.name} there."
            elif (folder / MASKS).is_dir():
                remedy = f"Move the whole export, with its {MASKS} folder, into it."
            elif alike:
                remedy = f"Rename {alike[0]} to {LABELS}."
            raise InputError(f"{folder / LABELS} has no masks. {remedy}")
        return sorted((name for name in names if name != LABELS), key=lambda name: name != "rgb")

    def files(self, split: str, keys: Sequence[str]) -> Files:
        """In order of time."""
        frames = pair({key: self.root / split / key for key in keys})
        if LABELS not in keys or not (annotated := self._annotated(split)):
            return frames
        for name, annotation in annotated.items():
            if (mask := frames.setdefault(name, {}).setdefault(LABELS, annotation.path)) != annotation.path:
                raise labelled_twice(mask, annotation)
            self._readers[annotation.path] = annotation.read
        return {name: frames[name] for name in sorted(frames, key=order)}

    def decode(self, key: str, path: Path) -> Decoded:
        if key != LABELS:
            return decode(path)
        return self._readers[path]() if path in self._readers else read_mask(path)

    def remedy(self, name: str) -> str | None:
        """What to do about an absent sensor or split, where more is known than its name."""
        return None

    def _annotated(self, split: str) -> dict[str, Annotation]:
        if split not in self._annotations:
            self._annotations[split] = find_annotations(self.root / split / LABELS)
        return self._annotations[split]

    @cached_property
    def _annotations(self) -> dict[str, dict[str, Annotation]]:
        return {}

    @cached_property
    def _readers(self) -> dict[Path, Callable[[], Decoded]]:
        """For the labels that `files` has listed, and that are no plain masks."""
        return {}


class Unlabelled(Layout):
    """Ours before labelling. With no split, the sensors' folders lie at the root, as the split ""."""

    labelled = False

    def splits(self) -> tuple[str, ...]:
        return tuple(split for split in SPLITS if (self.root / split).is_dir()) or ("",)

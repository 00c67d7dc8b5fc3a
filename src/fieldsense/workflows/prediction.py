"""What `predict` gives for frames."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from fieldsense.datasets.layout import SPLITS
from fieldsense.datasets.public import among_public_files
from fieldsense.errors import InputError
from fieldsense.formats.outputs import check_folder, is_ours
from fieldsense.streams.folders import image_files
from fieldsense.streams.parallel import Item


@dataclass
class Prediction:
    """What `predict` did."""

    engine: str
    frames: int = 0
    seconds: float = 0
    failed: list[str] = field(default_factory=list)
    """A sentence for each frame that has no result."""
    faults: Counter[tuple[str, str]] = field(default_factory=Counter)
    """On how many frames each (sensor, reason) was left out."""
    lost: int | None = None
    """How many of the frames a localiser gave no pose."""


def claim_out(out: Path, folders: Iterable[Path] = (), frame_folders: Iterable[Path] = ()) -> None:
    """Refuse to write to `folders` among a data set's files, or beside any frames in `frame_folders`.

    Not even `force` allows it: predictions there would be trained on as if they were true.
    """
    check_folder(out)
    splits = [place for place in (out.absolute(), out.resolve()) if place.name in SPLITS]
    if (
        any((place.parent / "dataset.yaml").is_file() for place in splits)
        or any(map(among_public_files, folders))
        or any(any(image_files(folder)) for folder in frame_folders)
    ):
        raise InputError(f"{out} holds a data set's own frames or labels. Give --out another folder.")


def remove_stale(folders: Iterable[Path], written: Collection[str]) -> None:
    """Results of an earlier, longer input would pass for this one's."""
    for path in [path for folder in folders for path in image_files(folder)]:
        if path.stem not in written and is_ours(path):
            path.unlink()


def until_broken(frames: Iterable[Item], done: Prediction) -> Iterator[Item]:
    """A video that breaks off still has its first frames done."""
    try:
        yield from frames
    except InputError as error:
        done.failed.append(str(error))

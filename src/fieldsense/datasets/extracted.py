"""Adding what a bag holds to a data set, which may have other bags' frames and the user's labels."""

import filecmp
import hashlib
import logging
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from fieldsense.datasets.description import load_description
from fieldsense.datasets.layout import SPLITS, labelled_frames
from fieldsense.datasets.public import among_public_files
from fieldsense.errors import InputError
from fieldsense.formats.documents import read_mapping, write_yaml
from fieldsense.formats.images import IMAGE_SUFFIXES
from fieldsense.formats.label_tracks import TRACK_SUFFIXES
from fieldsense.formats.outputs import check_folder, claim
from fieldsense.formats.trajectories import read_tum, write_tum
from fieldsense.geometry.conventions import OURS
from fieldsense.geometry.poses import Pose
from fieldsense.streams.folders import files, image_files, subfolders

log = logging.getLogger(__name__)

AUDIO, POSES, DESCRIPTION = "audio", "poses.txt", "dataset.yaml"
_TITLE = "Extracted from bags"
_OVERLAP = "If it is from another bag of the same times, move this one's with --offset SECONDS."


def check_destination(out: Path, document: Mapping[str, Any], bag: Path, force: bool) -> None:
    """Refuse a data set whose description would be wrong for a bag's frames."""
    check_folder(out)
    if among_public_files(out) or (out.name in SPLITS and (out.parent / DESCRIPTION).exists()):
        raise InputError(f"{out} is part of a data set. Give --out the whole of one, and --split.")
    if not (out / DESCRIPTION).exists():
        return
    known = load_description(out)
    if known.task != document["task"]:
        raise InputError(f"{known.path} is for {known.task}. Give --task {known.task}, or another --out.")
    if known.public or known.location or known.poses != OURS:
        raise InputError(f"{known.path} has a layout or poses of its own. Give --out another folder.")
    if not force and (key := difference(read_mapping(known.path), document)):
        raise InputError(
            f"{known.path} has another `{key}` than {bag}. Give --out another folder, or add the frames "
            "under that description with --force."
        )


def difference(old: Any, new: Any, key: str = "") -> str | None:
    """The first key for which two descriptions have values that disagree."""
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        # Where these are absent, that too says something.
        if key and (odd := [k for k in ("camera", "distortion") if bool(old.get(k)) != bool(new.get(k))]):
            return f"{key}.{odd[0]}"
        found = (difference(old[k], new[k], f"{key}.{k}".lstrip(".")) for k in new if old.get(k) is not None)
        return next(filter(None, found), None)
    with suppress(TypeError, ValueError):
        slack = 0.005 * key.endswith("base_from_camera")
        return None if np.allclose(old, new, rtol=1e-3, atol=slack + 1e-6) else key
    return None if old == new else key


class Addition:
    """Files gather under `folder`, out of sight, and `publish` moves them to `target`."""

    def __init__(self, out: Path, target: Path, folder: Path, force: bool) -> None:
        self.out, self.target, self.folder, self._force = out, target, folder, force

    def publish(self, document: Mapping[str, Any], poses: Mapping[Decimal, Pose], last: str) -> None:
        """Every refusal comes before the first move. Frames appear in `last` after their partners."""
        kinds = sorted(subfolders(self.folder), key=lambda kind: kind == last)
        moves = [move for kind in kinds for move in self._moves(kind)]
        merged = self._merged(poses) if poses else {}
        self._describe(document)
        if merged:
            write_tum(self.target / POSES, merged)
        for new, place, old in moves:
            place.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(new, place)
            if old and old != place:
                old.unlink()

    def _moves(self, kind: str) -> Iterator[tuple[Path, Path, Path | None]]:
        """Files pair by name, so one of another extension is in the way too."""
        present = {path.stem: path for path in files(self.target / kind, (*IMAGE_SUFFIXES, ".flac"))}
        for new in sorted((self.folder / kind).iterdir()):
            old = present.get(new.stem)
            if old and old.name == new.name and filecmp.cmp(old, new, shallow=False):
                continue
            if old and self._has_labels(old):
                raise InputError(
                    f"{old} has labels, and differs from the bag's. {_OVERLAP} Else remove them."
                )
            if old and not self._force:
                raise InputError(f"{old} exists, and differs from the bag's. {_OVERLAP} Else --force.")
            yield new, self.target / kind / new.name, old

    def _has_labels(self, path: Path) -> bool:
        if path.suffix != ".flac":
            return path.stem in self._masked
        return any(track.stem in (path.stem, path.name) for track in files(path.parent, TRACK_SUFFIXES))

    @cached_property
    def _masked(self) -> set[str]:
        return labelled_frames(self.target) | {path.stem for path in image_files(self.target / "motion")}

    def _merged(self, poses: Mapping[Decimal, Pose]) -> dict[Decimal, Pose]:
        path = self.target / POSES
        claim(path, self._force)
        known = read_tum(path) if path.exists() else {}
        first, last = min(poses), max(poses)
        rivals = {time: pose for time, pose in known.items() if first <= time <= last}
        if not self._force and any(
            t not in poses or abs(poses[t] - p).max() > 1e-6 for t, p in rivals.items()
        ):
            raise InputError(
                f"{path} has other poses between {first:f} and {last:f}. {_OVERLAP} Else --force."
            )
        return {time: pose for time, pose in known.items() if time not in rivals} | dict(poses)

    def _describe(self, document: Mapping[str, Any]) -> None:
        """What dataset.yaml says stays. It gains keys, unless that would lose the user's wording."""
        path, copy = self.out / DESCRIPTION, self.folder / DESCRIPTION
        known = read_mapping(path) if path.exists() else {}
        if difference(known, document) or (whole := _filled(known, document)) == known:
            return
        write_yaml(copy, known, _TITLE)
        if not path.exists() or filecmp.cmp(path, copy, shallow=False):
            write_yaml(path, whole, _TITLE)
            return
        lines = {key: value for key, value in whole.items() if known.get(key) != value}
        text = yaml.safe_dump(lines, default_flow_style=True, sort_keys=False, width=10**6).strip()[1:-1]
        log.warning("%s is left as you wrote it. The bag would add to it: %s", path, text)


@contextmanager
def adding(out: Path, target: Path, bag: Path, force: bool) -> Iterator[Addition]:
    """The hidden folder is named for its job, so that a rerun clears what a kill left."""
    job = hashlib.sha256(f"{target.resolve()} {bag.resolve()}".encode()).hexdigest()[:12]
    folder, new = out / f".extracting-{job}", not out.exists()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    try:
        yield Addition(out, target, folder, force)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        if new and not any(out.iterdir()):
            out.rmdir()


def _filled(old: Any, new: Any) -> Any:
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        return {**old, **{key: _filled(old.get(key), value) for key, value in new.items()}}
    return new if old is None else old

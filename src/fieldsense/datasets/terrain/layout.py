"""SPLIT/CLASS/RECORDING.ext, and recordings that have a label track beside them."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fieldsense.datasets.description import Color, load_description
from fieldsense.datasets.labels import distinct_color
from fieldsense.datasets.layout import SPLITS
from fieldsense.errors import InputError
from fieldsense.formats.audio import AudioInfo, audio_info
from fieldsense.formats.documents import suggestion
from fieldsense.formats.label_tracks import TRACK_SUFFIXES, Label, read_track
from fieldsense.sensors.sound import SILENCE, UNKNOWN
from fieldsense.streams.folders import audio_files

MOST_CLASSES = 255
_SLACK_S = 1
"""How far labels drawn by hand may overlap, or pass the recording's end."""


class Span(NamedTuple):
    start_s: float
    end_s: float
    label: str


@dataclass(frozen=True)
class Recording:
    """`name` is its path within the split. Without a `track`, its one span is all of it."""

    name: str
    path: Path
    info: AudioInfo
    spans: tuple[Span, ...]
    track: Path | None


def key(label: str) -> str:
    """Equal for two spellings of one class."""
    return " ".join(unicodedata.normalize("NFC", label).casefold().split())


class TerrainData:
    """A split is not looked at until it is asked for."""

    def __init__(self, path: Path | str) -> None:
        self.description = description = load_description(path)
        if description.task != "terrain":
            raise InputError(f"{description.path} is for {description.task}. Give a terrain data set.")
        self.root, self.synthetic = description.root, description.synthetic
        self.splits = tuple(split for split in SPLITS if (self.root / split).is_dir())
        if not self.splits:
            raise InputError(f"{self.root} has no train, val or test folder. Put recordings in train/CLASS/.")
        self._excluded = {UNKNOWN, *map(key, description.exclude)}

    def recordings(self, split: str, errors: list[str] | None = None) -> list[Recording]:
        """Faulty ones raise an InputError, unless there are `errors` to add them to."""
        folder, found = self.root / split, []
        if split not in self.splits:
            raise InputError(f"{self.root} has no split named {split}. {suggestion(split, self.splits)}")
        paths = [path for path in audio_files(folder) if not self._leaves_out(path.relative_to(folder))]
        tracks = _tracks(folder, paths)
        classes = {path.relative_to(folder).parts[0] for path in paths if not tracks[path]}
        for path in paths:
            try:
                found += self._recording(path, path.relative_to(folder), tracks[path], classes)
            except InputError as error:
                if errors is None:
                    raise
                errors.append(str(error))
        if not found and not errors:
            raise InputError(
                f"{folder} has no labelled recording. Put WAV, FLAC, OGG or MP3 files in CLASS/ there."
            )
        return found

    def classes(self, train: Iterable[Recording]) -> tuple[str, ...]:
        """Those that are declared, or else those of the training recordings."""
        names: dict[str, str] = {}
        by_folder = sorted(train, key=lambda one: bool(one.track))  # a folder's spelling wins
        for name in self.description.classes or sorted(
            (s.label for one in by_folder for s in one.spans), key=key
        ):
            names.setdefault(key(name), name)
        classes = tuple(name for spelt, name in names.items() if spelt not in (SILENCE, UNKNOWN))
        if not 2 <= len(classes) <= MOST_CLASSES:
            raise InputError(
                f"{self.root / 'train'} needs 2 to {MOST_CLASSES} terrains, and has {len(classes)}. "
                "Give each a folder, or a name in the label tracks."
            )
        return classes

    def colors(self, classes: Sequence[str]) -> tuple[Color, ...]:
        asked = {key(name): color for name, color in self.description.colors.items()}
        return tuple(asked.get(key(name)) or distinct_color(i) for i, name in enumerate(classes))

    def _leaves_out(self, name: Path) -> bool:
        return not self._excluded.isdisjoint(map(key, name.parent.parts))

    def _recording(
        self, path: Path, name: Path, tracks: Sequence[Path], classes: set[str]
    ) -> list[Recording]:
        """None, if all of it is excluded. `classes` are the folders that hold recordings without a track."""
        if len(tracks) > 1:
            raise InputError(f"{tracks[0]} and {tracks[1].name} both label {path.name}. Remove one.")
        info, folder = audio_info(path), name.parts[0] if name.parts[1:] else None
        labels = [
            label
            for track in tracks
            for label in read_track(track)
            if label.name
            and label.start_s < label.end_s
            and key(Path(label.file or path).stem) == key(path.stem)
        ]
        if not labels:
            if not folder or (tracks and folder not in classes):
                raise InputError(
                    f"{path} has no label. Move it to a class's folder, or write start, end and label "
                    f"in {tracks[0].name if tracks else path.stem + '.txt'} beside it."
                )
            return [Recording(name.as_posix(), path, info, (Span(0, info.seconds, folder),), None)]
        if folder in classes and key(folder) not in {key(label.name) for label in labels}:
            raise InputError(
                f"{tracks[0]} lies among recordings of {folder}, but never names it. Move it away."
            )
        spans = _spans(tracks[0], [label for label in labels if key(label.name) not in self._excluded], info)
        for hole in (label for label in labels if key(label.name) in self._excluded):
            around = (
                (
                    one._replace(end_s=min(one.end_s, hole.start_s)),
                    one._replace(start_s=max(one.start_s, hole.end_s)),
                )
                for one in spans
            )
            spans = [part for parts in around for part in parts if part.start_s < part.end_s]
        return [Recording(name.as_posix(), path, info, tuple(spans), tracks[0])] * bool(spans)


def _tracks(folder: Path, paths: Sequence[Path]) -> dict[Path, list[Path]]:
    """For each recording, the text files that have its name, with or without its extension."""
    named: dict[tuple[Path, str], list[Path]] = {}
    for place in {folder, *(path.parent for path in paths)}:
        for track in sorted(place.glob("[!.]*.*")):
            if track.suffix.lower() in TRACK_SUFFIXES:
                named.setdefault((place, key(track.stem)), []).append(track)
    return {
        path: [track for name in (path.stem, path.name) for track in named.get((path.parent, key(name)), ())]
        for path in paths
    }


def _spans(track: Path, labels: Sequence[Label], info: AudioInfo) -> list[Span]:
    """Neighbours of one class are joined. Where two classes overlap a little, neither counts."""
    spans: list[Span] = []
    for start_s, end_s, label, _, line in labels:
        if end_s > info.seconds + _SLACK_S:
            raise InputError(
                f"{track}, line {line}: this ends at {end_s:g} s, and the sound at {info.seconds:.1f} s. "
                "Give times in seconds, and check that the recording is whole."
            )
        if spans and start_s <= (last := spans[-1]).end_s:
            if key(label) == key(last.label):
                start_s, end_s = spans.pop().start_s, max(end_s, last.end_s)
            elif last.end_s - start_s > _SLACK_S:
                raise InputError(
                    f"{track}, line {line}: {label} overlaps {last.label}. Give a moment one label."
                )
            else:
                spans[-1], start_s = last._replace(end_s=start_s), last.end_s
        spans.append(Span(start_s, min(end_s, info.seconds), label))
    return [span for span in spans if span.start_s < span.end_s]

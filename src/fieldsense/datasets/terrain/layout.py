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
from fieldsense.formats.label_tracks import TRACK_SUFFIXES, read_track
from fieldsense.sensors.sound import SILENCE, UNKNOWN
from fieldsense.streams.folders import audio_files, subfolders

MOST_CLASSES = 255
_SLACK_S = 1
"""How far labels drawn by hand may overlap, or pass the recording's end."""
_UNREAD = ".m4a", ".aac", ".wma", ".mp4", ".webm", ".amr"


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
        paths = audio_files(folder)
        places = {folder, *(folder / name for name in subfolders(folder)), *(path.parent for path in paths)}
        others = sorted(path for place in places for path in place.glob("[!.]*.*"))
        tracks = [path for path in others if path.suffix.lower() in TRACK_SUFFIXES]
        beside: dict[tuple[Path, str], list[Path]] = {}
        for track in tracks:
            beside.setdefault((track.parent, key(track.stem)), []).append(track)
        for path in [*paths, *(path for path in others if path.suffix.lower() in _UNREAD)]:
            own = [one for name in (path.stem, path.name) for one in beside.get((path.parent, key(name)), ())]
            try:
                found += self._recording(folder, path, own)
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
        return tuple(self.description.colors.get(name) or distinct_color(i) for i, name in enumerate(classes))

    def _recording(self, folder: Path, path: Path, tracks: Sequence[Path]) -> list[Recording]:
        """None, if all of it is excluded."""
        name = path.relative_to(folder)
        if key(name.parts[0]) in self._excluded:
            return []
        if len(tracks) > 1:
            raise InputError(f"{tracks[0]} and {tracks[1].name} both label {path.name}. Remove one.")
        if not tracks and len(name.parts) == 1:
            raise InputError(
                f"{path} has no label. Move it to a class's folder, or put {path.stem}.txt beside it."
            )
        info = audio_info(path)
        spans = _tracked(tracks[0], info) if tracks else [Span(0, info.seconds, name.parts[0])]
        kept = tuple(span for span in spans if key(span.label) not in self._excluded)
        return [Recording(name.as_posix(), path, info, kept, next(iter(tracks), None))] * bool(kept)


def _tracked(track: Path, info: AudioInfo) -> list[Span]:
    """Neighbours of one class are joined. Where two classes overlap a little, neither counts."""
    spans: list[Span] = []
    for start_s, end_s, label, line in read_track(track):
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

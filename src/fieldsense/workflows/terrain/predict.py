"""`predict` for terrain: a row for each window of files or of a microphone."""

import csv
import logging
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TextIO

from fieldsense.engines.variants import callers
from fieldsense.errors import InputError
from fieldsense.formats.outputs import check_folder
from fieldsense.formats.sealed import claim_sealed, replacing_sealed
from fieldsense.reports.progress import progress
from fieldsense.robot.replay import bag_windows
from fieldsense.runtime.terrain import TerrainClassifier, Window
from fieldsense.streams.bag import is_bag
from fieldsense.streams.folders import audio_files
from fieldsense.workflows.terrain.load import load

log = logging.getLogger(__name__)

TABLE = "predictions.csv"
_HEADER = "file,start_s,end_s,label,confidence\n"
_MICROPHONE = "mic"


@dataclass
class TerrainPrediction:
    """What `predict` did. `failed` has a sentence for each file that has no rows."""

    engine: str
    files: int = 0
    windows: int = 0
    seconds: float = 0
    failed: list[str] = field(default_factory=list)


def predict(
    model: Path | str,
    source: Path | str,
    out: Path | str,
    engine: str | None,
    threads: int | None,
    topics: Mapping[str, str] | None,
    seconds: float | None,
    force: bool,
) -> TerrainPrediction:
    classifier, table = load(model, engine, threads), Path(out, TABLE)
    check_folder(Path(out))
    claim_sealed(table, force)
    done, started = TerrainPrediction(classifier.engine), time.perf_counter()
    kind, _, device = str(source).partition(":")
    if kind == _MICROPHONE and not Path(source).exists():
        _listen(classifier, int(device) if device.isdecimal() else device or None, seconds, table, done)
    elif seconds is not None:
        raise InputError("--seconds is for a microphone. Leave it out.")
    else:
        classifier.graph.callers = 1 if classifier.manifest.memory else callers(threads)
        _read(classifier, Path(source), topics, table, done)
    done.seconds = time.perf_counter() - started
    return done


def _read(
    model: TerrainClassifier,
    source: Path,
    topics: Mapping[str, str] | None,
    table: Path,
    done: TerrainPrediction,
) -> None:
    bagged = is_bag(source)
    paths, root = ([source], source.parent) if source.is_file() or bagged else (audio_files(source), source)
    if not paths:
        cause = "has no WAV, FLAC, OGG or MP3 file" if source.exists() else "does not exist"
        raise InputError(f"{source} {cause}. Give a sound file, a folder of them, a bag, or {_MICROPHONE}.")
    with replacing_sealed(table) as partial, _opened(partial) as file, progress() as show:
        for number, path in enumerate(paths):
            name, position, before = path.relative_to(root).as_posix(), file.tell(), done.windows
            try:
                windows = bag_windows(model, path, topics) if bagged else model.read(path)
                for window in _written(file, name, windows, done):
                    show(
                        f"Predicting: file {number + 1} of {len(paths)}, {window.end_s:.0f} s",
                        number / len(paths),
                    )
                done.files += 1
            except InputError as error:
                done.failed.append(str(error))
                file.seek(position)
                file.truncate()
                done.windows = before
        if not done.files:
            raise InputError(done.failed[0])


def _listen(
    model: TerrainClassifier,
    device: str | int | None,
    seconds: float | None,
    table: Path,
    done: TerrainPrediction,
) -> None:
    """Rows go straight to the table, since live sound cannot be had again. Only --force replaces them."""
    if seconds is not None and not model.manifest.clip_s <= seconds < math.inf:
        raise InputError(f"--seconds must be at least {model.manifest.clip_s:g}, the length of a clip.")
    with closing(model.listen(device)) as windows:
        first, said = next(windows), ""
        table.parent.mkdir(parents=True, exist_ok=True)
        with _opened(table) as file, suppress(KeyboardInterrupt):
            try:
                for window in _written(file, _MICROPHONE, chain([first], windows), done):
                    file.flush()
                    if window.label != said:
                        log.info("%.1f s: %s", window.end_s, said := window.label)
                    if seconds and window.end_s + model.manifest.hop_s > seconds + 1e-6:
                        break
            except InputError as error:
                done.failed.append(str(error))


def _opened(path: Path) -> TextIO:
    file = path.open("w", encoding="utf-8", errors="surrogateescape", newline="")
    file.write(_HEADER)
    return file


def _written(file: TextIO, name: str, windows: Iterable[Window], done: TerrainPrediction) -> Iterator[Window]:
    writer, name = csv.writer(file, lineterminator="\n"), _as_text(name, "./")
    for one in windows:
        writer.writerow(
            [name, f"{one.start_s:.3f}", f"{one.end_s:.3f}", _as_text(one.label), f"{one.confidence:.3f}"]
        )
        done.windows += 1
        yield one


def _as_text(cell: str, guard: str = "'") -> str:
    """A user's words, so that a spreadsheet does not run them as a formula."""
    return guard + cell if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

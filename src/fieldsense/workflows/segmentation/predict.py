"""`predict`: labels for unlabelled frames."""

import logging
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fieldsense.datasets.description import Description, enclosing_description
from fieldsense.datasets.public import Public
from fieldsense.datasets.public.frames import public_frames
from fieldsense.engines.variants import callers
from fieldsense.errors import InputError
from fieldsense.formats.images import write_image
from fieldsense.formats.masks import write_labels
from fieldsense.formats.outputs import claim
from fieldsense.reports.pictures import overlay, show
from fieldsense.reports.progress import tracked
from fieldsense.robot.readings import Frame
from fieldsense.robot.replay import bag_frames
from fieldsense.robot.stages.segmentation import calibrated, depth_sensors
from fieldsense.runtime.segmentation import Pixels, Segmentation, Segmenter
from fieldsense.sensors.sizes import size_of
from fieldsense.sensors.spec import Reading
from fieldsense.streams import RawFrame, count_frames, open_frames
from fieldsense.streams.bag import is_bag
from fieldsense.streams.folders import image_files
from fieldsense.streams.parallel import map_ahead
from fieldsense.workflows.prediction import Prediction, claim_out, until_broken
from fieldsense.workflows.segmentation.load import check_enough, chosen_sensors, open_model

log = logging.getLogger(__name__)

_SUFFIXES = {"labels": ".png", "overlays": ".jpg", "confidence": ".png"}


@dataclass(frozen=True)
class _BagFrame(RawFrame):
    heard: Frame


@dataclass
class _Job:
    frame: RawFrame
    readings: dict[str, Reading] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    failure: str | None = None


def predict(
    model: Path | str,
    source: Path | str,
    out: Path | str,
    sensors: str | Sequence[str] | None,
    engine: str | None,
    threads: int | None,
    scales: Mapping[str, float] | None,
    topics: Mapping[str, str] | None,
    overlays: bool,
    confidence: bool,
    force: bool,
) -> Prediction:
    source, out = Path(source), Path(out)
    bagged = is_bag(source)
    description = None if bagged else enclosing_description(source)
    segmenter = open_model(Path(model), engine, threads, description=description)
    chosen = chosen_sensors(segmenter, sensors)
    segmenter.check_names(scales or {})
    layout = description and description.layout
    if description and not isinstance(layout, Public) and source.parent.is_file():  # FILE.yaml/SPLIT
        source = description.root / source.name
    public = public_frames(layout, source, chosen) if isinstance(layout, Public) else []
    if bagged:
        segmenter, frames = _from_bag(segmenter, source, chosen, topics, scales or {})
        count, workers = None, callers(threads)
    else:
        frames, count = public or open_frames(source, chosen), len(public) or count_frames(source, chosen)
        workers = min(callers(threads), count or 1)
    segmenter.graph.callers = workers
    folders = [
        out / kind for kind, wanted in zip(_SUFFIXES, (True, overlays, confidence), strict=True) if wanted
    ]
    _claim(out, folders, source, segmenter.sensors, force)
    worker = _Worker(segmenter, description, scales or {}, folders)

    done, started = Prediction(segmenter.engine), time.perf_counter()
    jobs = map_ahead(worker.read, until_broken(frames, done), workers)
    for job in tracked(map_ahead(worker.write, _watched(jobs, segmenter), workers), count, "Predicting"):
        if job.failure:
            done.failed.append(job.failure)
        else:
            done.frames += 1
            done.faults.update(job.faults.items())
            done.faults.update(
                (name, "no message" if bagged else "no file") for name in chosen if name not in job.readings
            )
    if not done.frames:
        raise InputError(done.failed[0])
    done.seconds = time.perf_counter() - started
    return done


def _from_bag(
    model: Segmenter,
    bag: Path,
    sensors: Sequence[str],
    topics: Mapping[str, str] | None,
    scales: Mapping[str, float],
) -> tuple[Segmenter, Iterable[RawFrame]]:
    stated = {name: scale for name, scale in scales.items() if name in sensors}
    first, frames = bag_frames(bag, sensors, topics=topics, scales=stated)
    return calibrated(model, first.cameras, first.rig.main), (
        _BagFrame(frame.name, frame.decoded, {"bag": bag}, frame) for frame in frames
    )


class _Worker:
    """The two halves of a frame's work, each of which runs in several threads."""

    def __init__(
        self,
        model: Segmenter,
        description: Description | None,
        scales: Mapping[str, float],
        folders: list[Path],
    ) -> None:
        self._model, self._description, self._scales, self._folders = model, description, scales, folders

    def read(self, frame: RawFrame) -> _Job:
        try:
            pixels = frame.load()
        except InputError as error:
            return _Job(frame, failure=str(error))
        try:
            readings = self._model.read(pixels, {**dict(self._units(frame, pixels)), **self._scales})
            check_enough(self._model, readings)
        except InputError as error:
            return _Job(frame, failure=_blame(frame, error))
        return _Job(frame, readings, self._model.monitor.dead(readings))

    def _units(self, frame: RawFrame, pixels: Mapping[str, Pixels]) -> Iterator[tuple[str, float]]:
        """Data sets and bags state their own. Loose files like training's have its unit, even float mm."""
        if isinstance(frame, _BagFrame):
            yield from frame.heard.scales(depth_sensors(self._model)).items()
            return
        for sensor in self._model.manifest.sensors:
            if self._description:
                scale = self._description.entry(sensor.name).scale
            else:
                scale = (
                    sensor.scale
                    if sensor.name in pixels and pixels[sensor.name].dtype == sensor.dtype
                    else None
                )
            if scale:
                yield sensor.name, scale

    def write(self, job: _Job) -> _Job:
        if job.failure:
            return job
        try:
            result = self._model.segment(job.readings, job.faults)
        except InputError as error:
            return _Job(job.frame, failure=_blame(job.frame, error))
        job.faults = dict(result.faults)
        for folder in self._folders:
            self._save(folder / f"{job.frame.name}{_SUFFIXES[folder.name]}", result, job.readings)
        return job

    def _save(self, path: Path, result: Segmentation, readings: Mapping[str, Reading]) -> None:
        if path.parent.name == "labels":
            write_labels(path, result.labels, self._model.colors)
        elif path.parent.name == "confidence":
            write_image(path, np.rint(result.confidence * 255).astype(np.uint8))
        else:
            name = next(iter(result.sensors or readings))
            reading = self._model.aligned(readings, size_of(result.labels), [name])[name]
            picture = show(reading, self._model.manifest.sensors[self._model.sensors.index(name)])
            write_image(path, overlay(picture, result.labels, self._model.colors))


def _watched(jobs: Iterable[_Job], model: Segmenter) -> Iterator[_Job]:
    """Adds the fault that only the order of frames shows."""
    for job in jobs:
        job.faults = model.monitor.faults(job.readings, dead=job.faults)
        yield job


def _blame(frame: RawFrame, error: InputError) -> str:
    return f"{' and '.join(map(str, frame.paths.values()))}: {error}"


def _claim(out: Path, folders: Sequence[Path], source: Path, sensors: Sequence[str], force: bool) -> None:
    into_source = source.resolve() in [folder.resolve() for folder in folders]
    inputs = [source / inner for inner in ("", *sensors)] if into_source else []
    claim_out(out, folders, [*(out / sensor for sensor in sensors), *inputs])
    for folder in folders:
        for path in image_files(folder):
            claim(path, force)

"""Scoring a segmentation model on labelled frames, through the same predictor that `predict` uses."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.labels import positions_among
from fieldsense.datasets.probing import spread
from fieldsense.datasets.segmentation import Frame, Sample, SegmentationData
from fieldsense.errors import InputError
from fieldsense.metrics.evaluation import Evaluation
from fieldsense.metrics.segmentation import UNKNOWN, Calibration, Scores, calibration_error, confusion
from fieldsense.metrics.trimap import trimap_confusion, trimap_curve
from fieldsense.reports.facts import model_facts
from fieldsense.reports.pictures import Picture, show
from fieldsense.reports.progress import tracked
from fieldsense.runtime.segmentation import Segmentation, Segmenter
from fieldsense.sensors.degrade import DEGRADATIONS, STRENGTHS, applies, degrade
from fieldsense.sensors.scale import working_size
from fieldsense.sensors.sizes import resize_nearest
from fieldsense.sensors.spec import Reading
from fieldsense.streams.parallel import map_ahead

Result = TypeVar("Result")
Matrix = NDArray[np.int64]

_DEGRADED_FRAMES = 32
_EXAMPLES = 3


class Examiner:
    """Predictions are compared with the labels at the labels' own resolution.

    With `flip`, or `scales` other than 1, the headline scores are of the mean over those views.
    """

    def __init__(
        self,
        model: Segmenter,
        data: SegmentationData,
        frames: Sequence[Frame],
        flip: bool = False,
        scales: Sequence[float] = (1,),
    ) -> None:
        if set(data.classes) != set(model.classes):
            odd = ", ".join(sorted(set(data.classes) ^ set(model.classes))[:5])
            raise InputError(
                f"{data.description.path} and the model differ in their classes ({odd}). "
                "Give the data set the model's class names."
            )
        self.model, self.data, self.frames = model, data, frames
        self._specs = [s for s in model.manifest.sensors if s.name in {own.name for own in data.sensors}]
        self._views = [(zoom, mirrored) for zoom in scales for mirrored in (False, True)[: 1 + flip]]
        self._positions = positions_among(data.classes, model.classes)
        self._frame_scores: list[float] = []

    @property
    def choices(self) -> list[tuple[str, ...]]:
        """Every useful subset of the sensors at hand, largest first."""
        return self.model.choices([sensor.name for sensor in self._specs])

    def evaluate(self, name: str, split: str, degradations: bool = True) -> Evaluation:
        total, calibration, dropped = np.zeros((), np.int64), Calibration(), Counter[str]()
        bands, self._frame_scores = np.zeros((), np.int64), []
        for matrix, near, gaps, faults in self.each(self._headline, "Scoring"):
            total, bands, calibration = total + matrix, bands + near, calibration + gaps
            dropped.update(faults)
            self._frame_scores.append(Scores(matrix).miou)
        scores = Scores(total)
        if np.isnan(scores.miou):
            raise InputError(f"{self.data.root / split} has no labelled pixel. Check `classes` and `ignore`.")
        choices, plain = self.choices, self._views == [(1, False)]
        by_subset = {choices[0]: scores.miou} if plain else {}
        by_subset |= self.subset_scores(choices[plain:])
        return Evaluation(
            model=name,
            dataset=self.data.description.name,
            split=split,
            frames=len(self.frames),
            engine=self.model.engine,
            synthetic=self.data.synthetic,
            classes=self.model.classes,
            colors=self.model.colors,
            scores=scores,
            subsets=by_subset,
            calibration_error=float(calibration),
            trimap=trimap_curve(bands),
            dropped=dict(dropped),
            augmentation="" if plain else ", ".join(f"x{z:g}{' flipped' * m}" for z, m in self._views),
            **(self._degradations() if degradations else {}),
        )

    def subset_scores(self, choices: Sequence[tuple[str, ...]]) -> dict[tuple[str, ...], float]:
        def matrices(sample: Sample) -> list[Matrix]:
            return [self._matrix(sample, self.run(sample.readings, used).labels) for used in choices]

        return dict(zip(choices, self._mious(matrices, "Sensor subsets"), strict=True)) if choices else {}

    def report(self, evaluation: Evaluation, history: Sequence[dict[str, Any]]) -> str:
        """The HTML page for what `evaluate` just gave."""
        from fieldsense.reports.segmentation import Example, render_report  # Matplotlib is slow to load

        ranked = sorted((miou, i) for i, miou in enumerate(self._frame_scores) if not np.isnan(miou))
        count = min(_EXAMPLES, (len(ranked) + 1) // 2)
        examples = []
        for title, chosen in ("Best", ranked[::-1][:count]), ("Worst", ranked[:count]):
            for miou, index in chosen:
                sample = self.read(self.frames[index])
                pictures = self.pictures(sample)
                predicted = resize_nearest(self._answer(sample)[0], sample.labels.shape[::-1])
                examples.append(Example(title, sample.name, miou, pictures, sample.labels, predicted))
        return render_report(evaluation, examples, history, model_facts(self.model.manifest))

    def pictures(self, sample: Sample) -> dict[str, Picture]:
        manifest = self.model.manifest
        readings = self.model.aligned(sample.readings, working_size(sample.size, manifest.size))
        sensors = *manifest.sensors, *manifest.derived
        return {s.name: show(readings[s.name], s) for s in sensors if s.name in readings}

    def run(self, readings: Mapping[str, Reading], used: Sequence[str] | None = None) -> Segmentation:
        """As on the robot, with dead sensors left out."""
        return self.model.segment({name: readings[name] for name in used or readings})

    def each(
        self, work: Callable[[Sample], Result], title: str, frames: Sequence[Frame] | None = None
    ) -> Iterator[Result]:
        frames = frames or self.frames
        results = map_ahead(lambda frame: work(self.read(frame)), frames, self.model.graph.callers)
        return tracked(results, len(frames), title)

    def read(self, frame: Frame) -> Sample:
        """With the labels as positions in the model's classes."""
        sample = self.data.read(frame, self._specs)
        return Sample(sample.name, sample.readings, self._positions[sample.labels], sample.size)

    def _matrix(self, sample: Sample, predicted: NDArray[np.uint8]) -> Matrix:
        predicted = resize_nearest(predicted, sample.labels.shape[::-1])
        return confusion(sample.labels, predicted, len(self.model.classes))

    def _mious(
        self, work: Callable[[Sample], list[Matrix]], title: str, frames: Sequence[Frame] | None = None
    ) -> list[float]:
        totals = np.zeros((), np.int64)
        for matrices in self.each(work, title, frames):
            totals = totals + np.array(matrices)
        return [Scores(total).miou for total in totals]

    def _headline(self, sample: Sample) -> tuple[Matrix, Matrix, Calibration, list[str]]:
        size, known = sample.labels.shape[::-1], sample.labels != UNKNOWN
        labels, confidence, faults = self._answer(sample)
        labels = resize_nearest(labels, size)
        right = labels == sample.labels
        gaps = calibration_error(resize_nearest(confidence, size)[known], right[known])
        bands = trimap_confusion(sample.labels, labels, len(self.model.classes))
        return self._matrix(sample, labels), bands, gaps, faults

    def _answer(self, sample: Sample) -> tuple[NDArray[np.uint8], NDArray[np.float32], list[str]]:
        """Labels, confidence and the dead sensors, over all views."""
        result = self.run(sample.readings)
        if result.logits is None or self._views == [(1, False)]:
            return result.labels, result.confidence, list(result.faults)
        total = np.zeros((len(self.model.classes), *result.logits.size[::-1]), np.float32)
        for zoom, mirrored in self._views:
            logits = self.model.segment(sample.readings, result.faults, zoom, mirrored).logits
            assert logits
            for plane, chances in zip(total, logits.probabilities(), strict=True):
                plane += cv2.resize(chances, result.logits.size)[:, :: -1 if mirrored else 1]
        return (
            total.argmax(axis=0).astype(np.uint8),
            total.max(axis=0) / len(self._views),
            list(result.faults),
        )

    def _degradations(self) -> dict[str, Any]:
        cases = [(n, s) for s in self._specs for n in DEGRADATIONS if applies(n, s, s is self._specs[0])]

        def matrices(sample: Sample) -> list[Matrix]:
            rng, clean = (
                np.random.default_rng(zlib.crc32(sample.name.encode(errors="replace"))),
                sample.readings,
            )
            results = [self._matrix(sample, self.run(clean).labels)]
            for name, sensor in cases:
                for strength in STRENGTHS:
                    spoilt = clean | {sensor.name: degrade(clean[sensor.name], sensor, name, strength, rng)}
                    results.append(self._matrix(sample, self.run(spoilt).labels))
            return results

        frames = spread(self.frames, _DEGRADED_FRAMES)
        baseline, *mious = self._mious(matrices, "Degradations", frames)
        rows = np.reshape(mious, (len(cases), -1)).tolist()
        return {
            "degradations": {(n, s.name): tuple(row) for (n, s), row in zip(cases, rows, strict=True)},
            "degradation_frames": len(frames),
            "degradation_baseline": baseline,
        }

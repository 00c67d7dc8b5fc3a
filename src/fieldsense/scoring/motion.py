"""A motion predictor run over labelled sequences."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np

from fieldsense.datasets.labels import positions_among
from fieldsense.datasets.motion.layout import Mask, MotionData
from fieldsense.datasets.probing import spread
from fieldsense.formats.images import read_image
from fieldsense.metrics.motion import MotionEvaluation, Tally
from fieldsense.metrics.segmentation import Scores
from fieldsense.reports.facts import model_facts
from fieldsense.reports.progress import tracked
from fieldsense.runtime.folder import History
from fieldsense.runtime.motion import Motion, MotionDetector
from fieldsense.runtime.observer import Step
from fieldsense.sensors.motion.flow import dis_flow
from fieldsense.sensors.sizes import resize_nearest, size_of
from fieldsense.streams.parallel import map_ahead
from fieldsense.streams.sequences import Shot

_RUN_UP = 8
"""So many frames before a scored one still count for it."""
_BLOCK, _SUBSET_FRAMES = 5, 200
_STILL_FRAMES, _STILL_STREAM = 16, 4
_SLIDES_PX = {"repeated": (0, 0), "panned": (4.3, -1.4)}
_SUBSETS = {
    "depth and poses": (True, True),
    "depth": (True, False),
    "poses": (False, True),
    "camera alone": (False, False),
}


class Watcher:
    """Scores the shots of `runs` that are `wanted`, by default all that have a mask."""

    def __init__(
        self,
        model: MotionDetector,
        data: MotionData,
        runs: Sequence[Sequence[Shot]],
        wanted: Collection[Shot] | None = None,
    ) -> None:
        self.model, self._data, self._runs = model, data, runs
        self.shots = [
            shot
            for run in runs
            for shot in run
            if "motion" in shot.paths and (wanted is None or shot in wanted)
        ]
        self._ious: dict[Shot, float] = {}
        labelled = any("labels" in shot.paths for shot in self.shots)
        self._positions = positions_among(data.classes if model.classes and labelled else (), model.classes)

    def sample(self, frames: int) -> "Watcher":
        """Of about this many, in short blocks."""
        blocks = [self.shots[start : start + _BLOCK] for start in range(0, len(self.shots), _BLOCK)]
        return self._of([shot for block in spread(blocks, -(-frames // _BLOCK)) for shot in block])

    def answers(self, depth: bool = True, pose: bool = True) -> Iterator[tuple[Shot, Step, Motion]]:
        wanted, observer = set(self.shots), self.model.observer
        for piece in (piece for run in self._runs for piece in _pieces(run, wanted)):
            read = map_ahead(observer.read, piece, 1)
            steps = observer.steps(
                replace(seen, observation=seen.observation.only(depth=depth, pose=pose)) for seen in read
            )
            yield from (
                (shot, *both)
                for shot, both in zip(piece, self.model.answers(steps), strict=True)
                if shot in wanted
            )

    def tally(self, depth: bool = True, pose: bool = True) -> Tally:
        tally = Tally(len(self.model.classes))
        for shot, step, result in tracked(self.answers(depth, pose), len(self.shots), "Scoring"):
            truth, depth_m = self._truth(shot), step.seen.observation.depth_m
            size = size_of(truth[0])
            said = resize_nearest(result.moving.view(np.uint8), size), _at(result.labels, size)
            matrix = tally.add(
                shot.sequence, truth, said, None if depth_m is None else resize_nearest(depth_m[..., 0], size)
            )
            self._ious.setdefault(shot, Scores(matrix).iou[1])
        return tally

    def false_alarms(self) -> dict[str, float]:
        """At the end of streams that show one frame over and over: as it is, and sliding past."""
        observer, shares = self.model.observer, {name: list[float]() for name in _SLIDES_PX}
        for shot in spread(self.shots, _STILL_FRAMES):
            rgb = read_image(shot.paths["rgb"])
            for name, slide in _SLIDES_PX.items():
                views = (
                    np.column_stack([np.eye(2), np.multiply(slide, time)]) for time in range(_STILL_STREAM)
                )
                seen = [
                    observer.see(cv2.warpAffine(rgb, view, size_of(rgb), borderMode=cv2.BORDER_REFLECT))
                    for view in views
                ]
                if self.model.manifest.flow == "stored":
                    pairs = ((a.observation.rgb, b.observation) for a, b in pairwise(seen))
                    seen[1:] = [
                        replace(seen[0], observation=replace(b, flow=dis_flow(b.rgb, a))) for a, b in pairs
                    ]
                *_, (_, last) = self.model.answers(observer.steps(seen))
                shares[name].append(last.moving.mean())
        return {name: float(np.mean(own)) for name, own in shares.items()}

    def evaluate(self, model: str, split: str, degradations: bool) -> MotionEvaluation:
        evaluation = MotionEvaluation(
            model=model,
            dataset=self._data.description.name,
            split=split,
            engine=self.model.engine,
            synthetic=self._data.synthetic,
            classes=self.model.classes,
            colors=self.model.colors,
            tally=self.tally(),
        )
        if not degradations:
            return evaluation
        seen = [self.model.observer.read(shot).observation for shot in spread(self.shots, _BLOCK)]
        has = (
            any(one.depth_m is not None for one in seen),
            any(one.camera and one.world_from_camera is not None for one in seen),
        )
        subsets = {
            name: uses for name, uses in _SUBSETS.items() if any(has) and np.all(np.less_equal(uses, has))
        }
        sample = self.sample(_SUBSET_FRAMES)
        ious = {name: float(sample.tally(*uses).motion_scores.iou[1]) for name, uses in subsets.items()}
        return replace(evaluation, subsets=ious, false_alarms=self.false_alarms())

    def report(self, evaluation: MotionEvaluation, history: History) -> str:
        from fieldsense.reports.motion import Example, render_report

        ranked = sorted(
            (shot for shot, iou in self._ious.items() if np.isfinite(iou)), key=self._ious.__getitem__
        )
        titles = {
            ranked[at]: title
            for title, at in (("Worst", 0), ("Median", len(ranked) // 2), ("Best", -1))
            if ranked
        }
        examples = [
            Example(
                f"{titles[shot]}: {shot.title}",
                self._ious[shot],
                step,
                self._truth(shot)[0],
                result,
            )
            for shot, step, result in self._of(titles).answers()
        ]
        return render_report(
            evaluation, sorted(examples, key=lambda one: -one.iou), history, model_facts(self.model.manifest)
        )

    def _of(self, wanted: Collection[Shot]) -> "Watcher":
        return Watcher(self.model, self._data, self._runs, set(wanted))

    def _truth(self, shot: Shot) -> tuple[Mask, Mask | None]:
        motion, labels = self._data.masks(shot)
        return motion, None if labels is None else self._positions[resize_nearest(labels, size_of(motion))]


def _at(labels: Mask | None, size: tuple[int, int]) -> Mask | None:
    return None if labels is None else resize_nearest(labels, size)


def _pieces(run: Sequence[Shot], wanted: Collection[Shot]) -> Iterator[Sequence[Shot]]:
    """The stretches of a run that hold the wanted shots, each with its run-up."""
    places = [index for index, shot in enumerate(run) if shot in wanted]
    cuts = [0, *(i for i, (a, b) in enumerate(pairwise(places), 1) if b - a > _RUN_UP), len(places)]
    for first, last in pairwise(cuts if places else []):
        yield run[max(places[first] - _RUN_UP, 0) : max(places[last - 1] + 1, 2)]

"""A localiser run over posed sequences. The true poses are only ever compared with its answers."""

import logging
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.labels import positions_among
from fieldsense.datasets.localization.layout import Frame, LocalizationData
from fieldsense.datasets.probing import spread
from fieldsense.geometry.poses import Pose
from fieldsense.metrics.localization import LocalizationEvaluation, PoseScores, Track
from fieldsense.metrics.segmentation import Scores, confusion
from fieldsense.reports.localization_tables import headline
from fieldsense.reports.progress import tracked
from fieldsense.runtime.folder import History
from fieldsense.runtime.localization.base import Localizer, Location
from fieldsense.runtime.localization.mapped import MapLocalizer
from fieldsense.runtime.manifest import LocalizationManifest
from fieldsense.sensors.degrade import degrade
from fieldsense.sensors.spec import RGB
from fieldsense.streams.parallel import map_ahead
from fieldsense.streams.sequences import Shot

log = logging.getLogger(__name__)

_RECORDED = "median_m", "median_deg", "within", "rpe_m", "rpe_deg", "miou"
_BLOCK, _DEGRADED_FRAMES = 10, 60
_DEGRADATIONS, _STRENGTH = ("darkness", "glare", "fog", "blur", "noise"), 2

Answer = Callable[[Frame], Location]


class Navigator:
    """Scores the shots of `runs` that are `wanted`, by default all. Each stretch of them starts afresh."""

    def __init__(
        self,
        model: Localizer,
        data: LocalizationData,
        runs: Sequence[Sequence[Shot]],
        wanted: Collection[Shot] | None = None,
    ) -> None:
        self.model, self._data = model, data
        stretches = (groupby(run, lambda shot: wanted is None or shot in wanted) for run in runs)
        self._runs = [list(shots) for own in stretches for kept, shots in own if kept]

    def sample(self, frames: int) -> "Navigator":
        """Of about this many, in short blocks."""
        blocks = [run[start : start + _BLOCK] for run in self._runs for start in range(0, len(run), _BLOCK)]
        posed = [block for block in blocks if any(shot.world_from_camera is not None for shot in block)]
        count = -(-frames * len(posed) // max(sum(map(len, posed)), 1))
        return Navigator(self.model, self._data, spread(posed, count))

    def tracks(self, answer: Answer | None = None, labelled: bool = False) -> list[Track]:
        answers = tracked(
            self._answers(answer or self._located, labelled), sum(map(len, self._runs)), "Scoring"
        )
        found = iter(list(answers))
        return [track_of(run, [next(found) for _ in run]) for run in self._runs]

    def evaluate(self, model: str, split: str, degradations: bool) -> LocalizationEvaluation:
        classes, times_s = len(self.model.classes), []
        labelled = bool(classes) and any("labels" in shot.paths for run in self._runs for shot in run)
        positions = positions_among(self._data.classes if labelled else (), self.model.classes)
        matrix = np.zeros((classes, classes + 1), np.int64)

        def tallied(frame: Frame) -> Location:
            started, location = time.perf_counter(), self._located(frame)
            times_s.append(time.perf_counter() - started)
            if frame.labels is not None and location.labels is not None:
                matrix[:] += confusion(positions[frame.labels], location.labels, classes)
            return location

        tracks = self.tracks(tallied, labelled)
        sample = self.sample(_DEGRADED_FRAMES)
        spoilt = {name: self._spoilt(name) for name in _DEGRADATIONS * degradations}
        names = dict.fromkeys(track.sequence for track in tracks if not np.isnan(track.truth).all())
        has_map = isinstance(self.model, MapLocalizer)
        return LocalizationEvaluation(
            model=model,
            dataset=self._data.description.name,
            split=split,
            engine=self.model.engine,
            synthetic=self._data.synthetic,
            scores=PoseScores.of(tracks),
            sequences={name: PoseScores.of([t for t in tracks if t.sequence == name]) for name in names},
            retrieval=PoseScores.of(self.tracks(self._retrieved)) if has_map else None,
            degradations={name: PoseScores.of(sample.tracks(answer)) for name, answer in spoilt.items()},
            miou=Scores(matrix).miou if matrix.any() else None,
            # The first call compiles the graph.
            ms_per_frame=1000 * float(np.mean(times_s[1:] or times_s)),
            tracks=tracks,
        )

    def validated(self, model: str, history: History) -> tuple[LocalizationManifest, str]:
        """At the end of training: the manifest with its scores, and the report."""
        evaluation = self.evaluate(model, "val", degradations=False)
        figures = ", ".join(f"{name.lower()} {text}" for name, text in headline(evaluation).items())
        log.info("Validation%s: %s.", " (synthetic)" * evaluation.synthetic, figures)
        scores = evaluation.as_dict()
        kept = {key: scores[key] for key in _RECORDED if scores[key] is not None}
        return self.model.manifest.model_copy(update={"validation": kept}), self.report(evaluation, history)

    def report(self, evaluation: LocalizationEvaluation, history: History) -> str:
        from fieldsense.reports.localization import render_localization

        mapped = self.model.atlas.poses[:, :3, 3] if isinstance(self.model, MapLocalizer) else None
        return render_localization(evaluation, self.model.manifest, history, mapped)

    def _answers(self, answer: Answer, labelled: bool) -> Iterator[Location]:
        for run in self._runs:
            self.model.reset()
            frames = map_ahead(lambda shot: self._data.read(shot, only_rgb=not labelled), run, 1)
            yield from (replace(answer(frame), labels=None) for frame in frames)

    def _located(self, frame: Frame) -> Location:
        return self.model(frame.rgb, camera=frame.camera)

    def _retrieved(self, frame: Frame) -> Location:
        assert isinstance(self.model, MapLocalizer)
        atlas = self.model.atlas
        return Location("found", atlas.poses[atlas.unlikeness(self.model.look(frame.rgb)).argmin()])

    def _spoilt(self, name: str) -> Answer:
        rng = np.random.default_rng(0)
        return lambda frame: self._located(replace(frame, rgb=degrade(frame.rgb, RGB, name, _STRENGTH, rng)))


def track_of(run: Sequence[Shot], found: Sequence[Location]) -> Track:
    return Track(
        sequence=run[0].sequence,
        names=[shot.name for shot in run],
        truth=_stacked([shot.world_from_camera for shot in run]),
        estimate=_stacked([one.world_from_camera for one in found]),
        motion=_stacked([one.previous_from_current for one in found]),
        quality=np.array([one.quality for one in found]),
    )


def _stacked(poses: Sequence[Pose | None]) -> NDArray[np.float64]:
    return np.array([np.full((4, 4), np.nan) if pose is None else pose for pose in poses])

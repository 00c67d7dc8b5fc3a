"""A terrain predictor run over labelled recordings, as they are and spoilt."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fieldsense.datasets.probing import spread
from fieldsense.datasets.terrain.layout import TerrainData
from fieldsense.datasets.terrain.noise import Noises, generated_noises, piece, recorded_noises
from fieldsense.datasets.terrain.stretches import STILL, Stretch
from fieldsense.formats.audio import Sound
from fieldsense.metrics.confidence import best_temperature, temperature_losses
from fieldsense.metrics.segmentation import UNKNOWN, Scores, confusion
from fieldsense.metrics.terrain import SNRS_DB, TerrainEvaluation
from fieldsense.reports.facts import model_facts
from fieldsense.reports.progress import tracked
from fieldsense.runtime.folder import History
from fieldsense.runtime.terrain import TerrainClassifier, Window
from fieldsense.sensors.noise import KINDS, cheap_microphone, mix
from fieldsense.sensors.sound import SILENCE
from fieldsense.streams.parallel import map_ahead

Spoil = Callable[[Sound, int, np.random.Generator], Sound]
"""From a sound and its rate to a worse one."""

SAMPLE_WINDOWS = 500
_PIECE_S, _BLOCK_S = 2.5, 60
_CONDITIONS: dict[str, Spoil] = {
    "clean": lambda sound, *_: sound,
    "20 dB louder": lambda sound, *_: sound * 10,
    "20 dB quieter": lambda sound, *_: sound / 10,
    "cheap microphone": cheap_microphone,
}


@dataclass(frozen=True)
class Answers:
    """A stretch's windows, whose times count from its start, and what each truly is."""

    stretch: Stretch
    windows: list[Window]
    truth: NDArray[np.int64]


class Listener:
    """Each stretch is a stream of its own, so no window lies across two labels."""

    def __init__(self, model: TerrainClassifier, stretches: Sequence[Stretch]) -> None:
        self.model, self.stretches = model, stretches
        self._positions = {name: index for index, name in enumerate(model.classes)}

    def sample(self, windows: int) -> "Listener":
        """Of short pieces from all over each class, with about this many windows in all."""
        manifest = self.model.manifest
        length_s, pieces = max(_PIECE_S, 2 * manifest.window * manifest.clip_s), defaultdict(list)
        for one in (one for one in self.stretches if one.label != STILL):
            for start_s in np.arange(one.start_s, one.end_s - manifest.clip_s + 1e-6, length_s).tolist():
                pieces[one.label].append(
                    replace(one, start_s=start_s, end_s=min(start_s + length_s, one.end_s))
                )
        total = sum(
            (one.seconds - manifest.clip_s) // manifest.hop_s + 1 for own in pieces.values() for one in own
        )
        chosen = (spread(own, math.ceil(len(own) * windows / total)) for own in pieces.values())
        return Listener(self.model, [one for own in chosen for one in own])

    def answers(self, spoil: Spoil = _CONDITIONS["clean"]) -> Iterator[Answers]:
        def answer(numbered: tuple[int, Stretch]) -> Answers:
            number, stretch = numbered
            rate, rng = stretch.heard.rate, np.random.default_rng(number)
            blocks = (
                spoil(stretch.heard.sound(start_s, min(_BLOCK_S, stretch.end_s - start_s)), rate, rng)
                for start_s in np.arange(stretch.start_s, stretch.end_s - 1 / rate, _BLOCK_S).tolist()
            )
            windows = list(self.model.windows(blocks, rate))
            starts = [stretch.start_s + window.start_s for window in windows]
            return Answers(stretch, windows, stretch.labels(starts, self.model.manifest.clip_s))

        return map_ahead(answer, enumerate(self.stretches), self.model.graph.callers)

    def accuracy(self, spoil: Spoil = _CONDITIONS["clean"]) -> float:
        return self._window_scores(list(self.answers(spoil))).accuracy

    def temperature(self) -> float:
        """Fitted on clean and on noisy windows, since clean ones alone may hold no error to learn from."""
        pairs = [
            (window.probabilities, label)
            for spoil in (_CONDITIONS["clean"], LOUD_NOISE)
            for one in self.answers(spoil)
            for window, label in zip(one.windows, one.truth, strict=True)
            if label != STILL and window.label != SILENCE
        ]
        if not pairs:
            return 1
        probabilities, labels = map(np.array, zip(*pairs, strict=True))
        return best_temperature(temperature_losses(np.log(probabilities.T + 1e-30), labels))

    def evaluate(self, model: str, data: TerrainData, split: str) -> tuple[TerrainEvaluation, list[Answers]]:
        answers = list(tracked(self.answers(), len(self.stretches), "Scoring"))
        paused = [
            w.label
            for one in answers
            for w, label in zip(one.windows, one.truth, strict=True)
            if label == STILL
        ]
        voted = [one for one in answers if (one.truth != STILL).any()]
        votes = (np.sum([window.probabilities for window in one.windows], axis=0) for one in voted)
        winners = [int(vote.argmax()) if vote.any() else UNKNOWN for vote in votes]
        evaluation = TerrainEvaluation(
            model=model,
            dataset=data.description.name,
            split=split,
            engine=self.model.engine,
            synthetic=data.synthetic,
            classes=self.model.classes,
            colors=self.model.colors,
            windows=self._window_scores(answers),
            recordings=self._scores([one.stretch.label for one in voted], winners),
            pauses=len(paused),
            silent_pauses=paused.count(SILENCE),
        )
        return evaluation, answers

    def with_degradations(self, evaluation: TerrainEvaluation, noise: Path | None) -> TerrainEvaluation:
        sample = self.sample(SAMPLE_WINDOWS)
        if not sample.stretches:
            return evaluation
        noises = cache(partial(_recorded, noise)) if noise else _generated
        categories = list(noises(sample.stretches[0].heard.rate))
        return replace(
            evaluation,
            sample_windows=sum(int((one.truth != STILL).sum()) for one in sample.answers()),
            conditions={name: sample.accuracy(spoil) for name, spoil in _CONDITIONS.items()},
            noise={
                name: tuple(sample.accuracy(noisy(noises, name, snr_db)) for snr_db in SNRS_DB)
                for name in tracked(categories, len(categories), "Adding noise")
            },
            noise_source=str(noise or "generated noise"),
        )

    def report(self, evaluation: TerrainEvaluation, answers: Sequence[Answers], history: History) -> str:
        from fieldsense.reports.terrain import render_report

        timelines = [(one.stretch, one.windows) for one in answers]
        return render_report(evaluation, timelines, history, model_facts(self.model.manifest))

    def _window_scores(self, answers: Sequence[Answers]) -> Scores:
        truth = [label for one in answers for label in one.truth.tolist()]
        said = [self._positions.get(window.label, UNKNOWN) for one in answers for window in one.windows]
        return self._scores(truth, said)

    def _scores(self, truth: Sequence[int], said: Sequence[int]) -> Scores:
        labels = np.array([UNKNOWN if label == STILL else label for label in truth], int)
        return Scores(confusion(labels, np.array(said, int), len(self.model.classes)))


def noisy(noises: Callable[[int], Noises], category: str | None, snr_db: float) -> Spoil:
    """Adds noise of one category, or of a random one. `noises` gives them at a rate."""

    def spoil(sound: Sound, rate: int, rng: np.random.Generator) -> Sound:
        every = noises(rate)
        return mix(sound, piece(every[category or rng.choice(list(every))], len(sound), rng), snr_db)

    return spoil


@lru_cache(2)
def _generated(rate: int) -> Noises:
    return generated_noises(KINDS, _PIECE_S, 6, rate, [0])


def _recorded(folder: Path, rate: int) -> Noises:
    return generated_noises(["white"], _PIECE_S, 1, rate, [0]) | recorded_noises(folder, rate)


LOUD_NOISE = noisy(_generated, None, 0)

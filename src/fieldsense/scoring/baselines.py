"""Classical features with classical classifiers, as in the thesis's section 3.4.2."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from fieldsense.datasets.probing import spread
from fieldsense.datasets.terrain.stretches import STILL, Stretch
from fieldsense.errors import InputError
from fieldsense.metrics.terrain import Baseline
from fieldsense.reports.progress import tracked
from fieldsense.sensors.classical import FEATURE_SETS, features
from fieldsense.sensors.sound import resample

MOST_CLIPS = 3000
"""For training: an SVM's time grows with their square."""
_WHOLE_S = 60
_FOLDS = 3
_CLASSIFIERS: dict[str, tuple[Any, dict[str, list[float]]]] = {
    "linear SVM": (LinearSVC(dual=False), {"C": [0.01, 0.1, 1]}),
    "RBF SVM": (OneVsRestClassifier(SVC()), {"estimator__C": [1, 10, 100]}),
    "k-NN": (KNeighborsClassifier(weights="distance"), {"n_neighbors": [1, 5, 15]}),
}


@dataclass(frozen=True)
class Clips:
    """`stretches` and `recordings` number where each clip came from."""

    vectors: dict[str, NDArray[np.float64]]
    labels: NDArray[np.int64]
    stretches: NDArray[np.int64]
    recordings: NDArray[np.int64]


def described(
    stretches: Sequence[Stretch], rate: int, clip_s: float | None, most: int | None = None
) -> Clips:
    """The features of the clips that are no pause, at `rate`. Without `clip_s`, a clip is a whole stretch."""
    places = [
        (number, one, start_s, seconds)
        for number, one in enumerate(stretches)
        for seconds in [clip_s or one.seconds / -(-one.seconds // _WHOLE_S)]
        for start_s in np.arange(one.start_s, one.end_s - seconds + 1e-6, seconds).tolist()
        if one.labels(start_s, seconds) != STILL
    ]
    places = spread(places, most or len(places))
    rows = [
        features(resample(one.heard.sound(start_s, seconds), round(seconds * rate)), rate)
        for _, one, start_s, seconds in tracked(places, len(places), "Computing features")
    ]
    numbers = {one.heard: number for number, one in enumerate(stretches)}
    return Clips(
        {name: np.array([row[name] for row in rows]) for name in FEATURE_SETS},
        *np.array([(one.label, number, numbers[one.heard]) for number, one, *_ in places]).T,
    )


def compare(train: Clips, test: Clips) -> Iterator[Baseline]:
    """Each classifier's setting is chosen by cross-validation over the training recordings."""
    folds = _folds(train)
    for name in tracked(FEATURE_SETS, len(FEATURE_SETS), "Fitting"):
        scaler = StandardScaler().fit(train.vectors[name])
        known, asked = (scaler.transform(clips.vectors[name]) for clips in (train, test))
        for classifier, (estimator, grid) in _CLASSIFIERS.items():
            fewest = min(len(fold) for fold, _ in folds)
            grid = {
                key: [v for v in values if key != "n_neighbors" or v <= fewest]
                for key, values in grid.items()
            }
            search = GridSearchCV(estimator, grid, cv=folds)
            said = search.fit(known, train.labels).predict(asked)
            votes = [
                np.bincount(said[own]).argmax() == test.labels[own][0]
                for own in (test.stretches == number for number in np.unique(test.stretches))
            ]
            yield Baseline(name, classifier, float(np.mean(said == test.labels)), float(np.mean(votes)))


def _folds(train: Clips) -> list[tuple[NDArray[np.int64], NDArray[np.int64]]]:
    """Each class is cut in order: between its recordings, or with too few of those, between its clips."""
    parts = np.zeros(len(train.labels), int)
    for own in (train.labels == label for label in set(train.labels)):
        groups = np.unique(train.recordings[own], return_inverse=True)[1]
        groups = groups if groups.max() + 1 >= _FOLDS else np.arange(own.sum())
        parts[own] = groups * _FOLDS // (groups.max() + 1)
    folds = [(np.flatnonzero(parts != part), np.flatnonzero(parts == part)) for part in set(parts)]
    if folds := [(known, asked) for known, asked in folds if len(set(train.labels[known])) > 1]:
        return folds
    raise InputError(
        "There are too few clips to choose the classifiers' settings. Record more, or use clips."
    )

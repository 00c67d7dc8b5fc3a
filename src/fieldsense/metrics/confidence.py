"""From scores to a confidence that is the chance of being right."""

import numpy as np
from numpy.typing import NDArray

TEMPERATURES = np.geomspace(0.25, 8, 51)


def softmax(logits: NDArray[np.float32], temperature: float) -> NDArray[np.float32]:
    """Over the first axis."""
    odds = logits - logits.max(axis=0)
    odds /= temperature
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=0)
    return odds


def temperature_losses(logits: NDArray[np.float32], labels: NDArray[np.integer]) -> NDArray[np.float64]:
    """At each candidate, the log loss of confidence as a forecast of being right. `logits` is (C, N)."""
    right = logits.argmax(axis=0) == labels
    confidence = np.array([softmax(logits, t).max(axis=0) for t in TEMPERATURES], np.float64)
    return -np.log(np.where(right, confidence, 1 - confidence).clip(1e-6)).sum(axis=1)


def best_temperature(losses: NDArray[np.float64]) -> float:
    return float(TEMPERATURES[losses.argmin()]) if losses.any() else 1

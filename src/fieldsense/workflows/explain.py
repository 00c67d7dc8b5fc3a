"""`explain`: what a model relies on, and where it differs from another."""

from collections.abc import Sequence
from pathlib import Path

from fieldsense.errors import InputError
from fieldsense.formats.outputs import claim, write_atomically
from fieldsense.metrics.explanation import Explanation
from fieldsense.metrics.pose_explanation import PoseExplanation
from fieldsense.runtime.folder import read_manifest
from fieldsense.workflows.options import for_task, need_training_extra

_TASKS = "segmentation", "localization"


def explain(
    model: Path | str,
    dataset: Path | str,
    out: Path | str | None = None,
    *,
    against: Path | str | None = None,
    split: str | None = None,
    frames: str | Sequence[str] | None = None,
    class_name: str | None = None,
    sensors: str | Sequence[str] | None = None,
    engine: str | None = None,
    occlusion: bool = False,
    force: bool = False,
) -> Explanation | PoseExplanation:
    """Map what a model relies on in a few frames of `split`: by default `test`, or `val` if there is none.

    Args:
        out: Where to write an HTML page.
        against: A model to compare with, on all of its own sensors.
        frames: The names of the frames to show. By default three are chosen.
        class_name: The class to explain. By default each frame's most distinctive one.
        sensors: Only these. By default all of the model's.
        occlusion: Whether to measure receptive fields by hiding every patch in turn, which is slow.
    """
    need_training_extra("explain")
    if out:
        claim(Path(out), force)
    options = locals() | {"out": None, "force": False}
    if (task := read_manifest(Path(model)).task) not in _TASKS:
        raise InputError(f"{model} is a {task} model. Give one for {' or '.join(_TASKS)}.")
    explanation, render = for_task(task, explain, options)
    if out:
        write_atomically(Path(out), render().encode())
    return explanation

"""Opening a model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fieldsense.formats.documents import validated
from fieldsense.geometry.camera import Camera
from fieldsense.runtime.folder import read_manifest
from fieldsense.workflows.options import for_task


def load(
    model: Path | str,
    engine: str | None = None,
    threads: int | None = None,
    camera: Camera | Mapping[str, Any] | None = None,
) -> Any:
    """Open a model folder, on the fastest engine that gives the right answers here. Needs no PyTorch.

    It gives a `Segmenter`, `TerrainClassifier`, `MotionDetector` or `Localizer`, by the model's task.

    Args:
        engine: An engine, such as "onnxruntime", or one variant, such as "openvino-fp32".
        threads: How many cores it may use. By default, all.
        camera: The camera in use, if it is not the one that took the training frames.
    """
    if isinstance(camera, Mapping):
        camera = validated(camera, Camera, "camera")
    return for_task(read_manifest(Path(model)).task, load, locals())

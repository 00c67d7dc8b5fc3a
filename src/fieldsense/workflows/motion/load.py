"""Opening a motion model."""

from pathlib import Path

from fieldsense.datasets.description import Description
from fieldsense.engines.graph import Graph
from fieldsense.geometry.camera import Camera
from fieldsense.runtime.choice import choose
from fieldsense.runtime.folder import manifest_of
from fieldsense.runtime.manifest import MotionManifest
from fieldsense.runtime.motion import MotionDetector


def load(model: Path | str, engine: str | None, threads: int | None, camera: Camera | None) -> MotionDetector:
    return open_model(Path(model), engine, threads, camera)


def open_model(
    folder: Path,
    engine: str | None,
    threads: int | None,
    camera: Camera | None = None,
    description: Description | None = None,
) -> MotionDetector:
    manifest = manifest_of(MotionManifest, folder)
    return MotionDetector(
        manifest, Graph(folder, choose(folder, manifest, engine), threads), camera, description
    )

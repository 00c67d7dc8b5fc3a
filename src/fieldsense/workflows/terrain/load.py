"""Opening a terrain model."""

from pathlib import Path

from fieldsense.engines.graph import Graph
from fieldsense.runtime.choice import choose
from fieldsense.runtime.folder import manifest_of
from fieldsense.runtime.manifest import TerrainManifest
from fieldsense.runtime.terrain import TerrainClassifier


def load(model: Path | str, engine: str | None, threads: int | None) -> TerrainClassifier:
    folder = Path(model)
    manifest = manifest_of(TerrainManifest, folder)
    return TerrainClassifier(manifest, Graph(folder, choose(folder, manifest, engine), threads))

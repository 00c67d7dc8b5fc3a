"""Opening a localisation model."""

from pathlib import Path

from fieldsense.engines.graph import Graph
from fieldsense.errors import InputError
from fieldsense.geometry.camera import Camera
from fieldsense.mapping.atlas import Atlas
from fieldsense.runtime.choice import choose
from fieldsense.runtime.folder import MAP, manifest_of
from fieldsense.runtime.localization.base import Localizer
from fieldsense.runtime.localization.mapped import MapLocalizer
from fieldsense.runtime.localization.regression import Regressor
from fieldsense.runtime.manifest import LocalizationManifest


def load(model: Path | str, engine: str | None, threads: int | None, camera: Camera | None) -> Localizer:
    folder = Path(model)
    manifest = manifest_of(LocalizationManifest, folder)
    return localizer(manifest, Graph(folder, choose(folder, manifest, engine), threads), camera)


def localizer(manifest: LocalizationManifest, graph: Graph, camera: Camera | None = None) -> Localizer:
    if manifest.regression:
        return Regressor(manifest, graph, camera)
    atlas = Atlas.load(graph.folder / MAP)
    if not manifest.map or (manifest.map.views, manifest.map.points) != (len(atlas.poses), len(atlas.points)):
        raise InputError(f"{graph.folder / MAP} is another model's. Copy the whole model folder again.")
    return MapLocalizer(manifest, graph, atlas, camera)

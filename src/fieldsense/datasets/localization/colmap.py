"""A COLMAP project: images/, and a model in sparse/0/ or sparse/."""

from fieldsense.datasets.localization.base import Unsplit, listed
from fieldsense.formats.colmap import read_model
from fieldsense.streams.folders import image_files
from fieldsense.streams.sequences import Shot


class Colmap(Unsplit):
    title = "a COLMAP model"
    signs = tuple(f"{folder}/images.{kind}" for folder in ("sparse/0", "sparse") for kind in ("bin", "txt"))
    contents = ("images",)

    def shots(self, posed: bool) -> list[Shot]:
        """Images that COLMAP left out are kept, with no pose, and with its camera if it has only one."""
        images = self.root / "images"
        if not images.is_dir():
            raise self.lacks("images folder", "Put the photographs there, beside sparse/.")
        folder = next(path.parent for sign in self.signs if (path := self.root / sign).exists())
        model = {images / name.replace("\\", "/"): view for name, view in read_model(folder).items()}
        cameras = {camera for _, camera in model.values()}
        only = cameras.pop() if len(cameras) == 1 else None
        beside = {path: (None, only) for at in {path.parent for path in model} for path in image_files(at)}
        return listed(images, self.root.resolve().name, beside | model, posed)

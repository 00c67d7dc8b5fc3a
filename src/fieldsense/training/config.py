"""The config file: whatever `train` has no option for."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from fieldsense.formats.documents import read_yaml, validated

Share = Annotated[float, Field(ge=0, le=1)]
Side = Annotated[int, Field(ge=64, le=4096, multiple_of=32)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Augmentation(Section):
    """Geometry is shared by a frame's sensors. Photometric changes apply to images, never to depth."""

    scale: tuple[PositiveFloat, PositiveFloat] = (0.75, 1.5)
    rotation_deg: NonNegativeFloat = 5
    skew: NonNegativeFloat = 0.05
    flip: bool = True
    gain: Share = 0.3
    brightness: NonNegativeFloat = 10
    contrast: Share = 0.3
    colour: Share = 0.3
    vignette: Share = 0.1
    degrade: Share = 0.1
    rare: Share = 0.5


class Loss(Section):
    balance: bool = True
    dice: NonNegativeFloat = 0.5
    distil: NonNegativeFloat = 1
    full_size: bool = False


class Config(Section):
    recipe: Literal["default", "thesis"] = "default"
    network: dict[str, Any] = {}
    pretrained: bool = True
    weights: Path | None = None
    optimizer: Literal["muon", "adam"] = "muon"
    learning_rate: PositiveFloat = 3e-3
    encoder_rate: PositiveFloat = 0.3
    freeze_early: bool = True
    weight_decay: NonNegativeFloat = 0.02
    schedule: Literal["trapezoid", "poly"] = "trapezoid"
    batch_size: PositiveInt = 16
    crop: tuple[Side, Side] | None = None
    augmentation: Augmentation = Augmentation()
    loss: Loss = Loss()
    device: Literal["cpu", "cuda"] | None = None
    precision: Literal["32-true", "bf16-mixed", "16-mixed"] | None = None
    cache_gb: NonNegativeFloat = 2

    @classmethod
    def read(cls, source: Path | str | dict[str, Any] | None, recipe: str | None = None) -> Self:
        """The named recipe's settings, under whatever a file or a dict sets."""
        if isinstance(source, Path | str):
            given = read_yaml(Path(source), cls).model_dump(exclude_unset=True)
            if given.get("weights"):
                given["weights"] = Path(source).parent / given["weights"].expanduser()
        else:
            given = dict(source or {})
        if recipe:
            given["recipe"] = recipe
        base = THESIS if given.get("recipe") == "thesis" else {}
        sections = {
            k: v | given[k] for k, v in base.items() if isinstance(v, dict) and isinstance(given.get(k), dict)
        }
        return validated(base | given | sections, cls, "The config")


THESIS: dict[str, Any] = {
    "optimizer": "adam",
    "learning_rate": 1e-3,
    "encoder_rate": 1,
    "freeze_early": False,
    "batch_size": 8,
    "weight_decay": 0,
    "schedule": "poly",
    "augmentation": {
        "scale": (0.5, 2),
        "rotation_deg": 13,
        "skew": 0.1,
        "gain": 0,
        "brightness": 40,
        "contrast": 0.5,
        "colour": 0,
        "vignette": 0.5,
        "degrade": 0,
        "rare": 0,
    },
    "loss": {"balance": False, "dice": 0, "full_size": True},
}

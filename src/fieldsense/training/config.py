"""The config file: whatever `train` has no option for. Each task adds its own settings."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from fieldsense.formats.documents import read_yaml, validated

Share = Annotated[float, Field(ge=0, le=1)]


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
    hue: Annotated[float, Field(ge=0, le=0.5)] = 0
    vignette: Share = 0.1
    vignette_strength: tuple[Share, Share] = (0.2, 0.6)
    degrade: Share = 0.1
    mix: Share = 0.5


class Config(Section):
    recipes: ClassVar[dict[str, dict[str, Any]]] = {}
    search_space: ClassVar[dict[str, Any]] = {
        "learning_rate": {"low": 3e-4, "high": 1e-2, "log": True},
        "encoder_rate": {"low": 0.05, "high": 1.0, "log": True},
        "weight_decay": {"low": 1e-3, "high": 0.3, "log": True},
        "batch_size": [8, 16, 32],
    }
    """What `search` varies, unless it is given a space."""

    recipe: Literal["default", "thesis"] = "default"
    network: dict[str, Any] = {}
    pretrained: bool = True
    weights: Path | None = None
    optimizer: Literal["muon", "adam", "sgd"] = "muon"
    learning_rate: PositiveFloat = 3e-3
    encoder_rate: PositiveFloat = 0.3
    weight_decay: NonNegativeFloat = 0.1
    schedule: Literal["trapezoid", "poly"] = "trapezoid"
    batch_size: PositiveInt = 16
    device: Literal["cpu", "cuda"] | None = None
    precision: Literal["32-true", "bf16-mixed", "16-mixed"] | None = None
    check_frames: PositiveInt = 100
    cache_gb: NonNegativeFloat = 2

    @classmethod
    def read(cls, source: Path | str | dict[str, Any] | None, recipe: str | None = None) -> Self:
        """The named recipe's settings, under whatever a file or a dict sets."""
        given = cls.given(source, recipe)
        return validated(merged(cls._recipe(given), given), cls, "The config")

    @classmethod
    def given(cls, source: Path | str | dict[str, Any] | None, recipe: str | None = None) -> dict[str, Any]:
        """Only what the user set, with a file's paths taken from its folder."""
        if isinstance(source, Path | str):
            source = _anchored(
                read_yaml(Path(source), cls).model_dump(exclude_unset=True), Path(source).parent
            )
        return dict(source or {}) | ({"recipe": recipe} if recipe else {})

    @classmethod
    def _recipe(cls, given: dict[str, Any]) -> dict[str, Any]:
        return cls.recipes.get(given.get("recipe", ""), {})


def merged(base: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """`given` over `base`, section by section."""
    shared = [key for key in base if isinstance(base[key], dict) and isinstance(given.get(key), dict)]
    return base | given | {key: merged(base[key], given[key]) for key in shared}


def _anchored(value: Any, folder: Path) -> Any:
    """With every path in it taken from `folder`."""
    if isinstance(value, dict):
        return {key: _anchored(one, folder) for key, one in value.items()}
    return folder / value.expanduser() if isinstance(value, Path) else value

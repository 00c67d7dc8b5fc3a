"""Terrain's settings, and the published recipe."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from fieldsense.runtime.manifest import Seconds
from fieldsense.training.config import Config, Section, Share

PUBLISHED: dict[str, Any] = {"learning_rate": 1e-3}
"""For the published networks, which have no batch norm, unless the user or the recipe says otherwise."""
THESIS: dict[str, Any] = {
    "optimizer": "sgd",
    "learning_rate": 0.01,
    "weight_decay": 0,
    "schedule": "poly",
    "batch_size": 256,
    "augmentation": {"normalise": 0.1, "narrow": 0},
    "smoothing": 0,
    "noise": {"share": 1, "generated": False, "later": True},
}


class Augmentation(Section):
    """Changes to the spectrogram. `shift`, `stretch` and `tempo` are shares of its sides."""

    shift: Share = 0.02
    stretch: Annotated[float, Field(ge=0, le=0.5)] = 0.15
    tempo: Annotated[float, Field(ge=0, le=0.1)] = 0.02
    equalise_db: NonNegativeFloat = 3
    gain_db: NonNegativeFloat = 2
    narrow: Share = 0.2
    normalise: Share = 0


class Noise(Section):
    """Noise-aware training. `concentration` has the Dirichlet's parameters by category, by default 1."""

    folder: Path | None = None
    share: Share = 0.6
    snr_db: float = 5
    spread_db: NonNegativeFloat = 8
    concentration: dict[str, PositiveFloat] = Field(default_factory=dict)
    generated: bool = True
    later: bool = False


class TerrainConfig(Config):
    recipes: ClassVar[dict[str, dict[str, Any]]] = {"thesis": THESIS}
    search_space: ClassVar[dict[str, Any]] = {
        "learning_rate": {"low": 1e-4, "high": 1e-2, "log": True},
        "weight_decay": {"low": 1e-3, "high": 0.3, "log": True},
        "batch_size": [16, 32, 64],
        "noise.share": {"low": 0.2, "high": 0.9},
    }

    encoder_rate: PositiveFloat = 0.5
    batch_size: PositiveInt = 32
    check_frames: PositiveInt = 1000
    clip_s: Seconds | None = None
    hop_s: Seconds | None = None
    window: Annotated[int, Field(ge=1, le=100)] | None = None
    level: bool | None = None
    smoothing: Annotated[float, Field(ge=0, lt=1)] = 0.1
    augmentation: Augmentation = Augmentation()
    noise: Noise = Noise()

    def for_model(self, name: str) -> Self:
        unset = {key: value for key, value in PUBLISHED.items() if key not in self.model_fields_set}
        return self if name == "fast" else self.model_copy(update=unset)

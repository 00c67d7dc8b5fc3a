"""What `search` found."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Attempt:
    """The settings that were changed, and the validation score. That is None if training failed."""

    settings: dict[str, Any]
    score: float | None


@dataclass(frozen=True)
class Search:
    """The first attempt changed nothing. `config` is the file that holds all the settings of the best."""

    attempts: list[Attempt]
    best: Attempt
    config: Path

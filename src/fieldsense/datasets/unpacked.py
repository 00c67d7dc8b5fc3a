"""What the public data sets of every task share: being known by their files, and describing themselves."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar

from fieldsense.errors import InputError
from fieldsense.formats.documents import suggestion


class Unpacked(ABC):
    """A public data set's folder, as it was unpacked."""

    task: ClassVar[str]
    title: ClassVar[str]
    signs: ClassVar[tuple[str, ...]]
    """Glob patterns, any of which marks a folder as this data set, complete or not."""
    contents: ClassVar[tuple[str, ...]]
    """Patterns for the names of its own folders, directly under the root."""
    variants: ClassVar[tuple[str, ...]] = ("all",)
    """The first is the default."""

    def __init__(self, root: Path, variant: str | None = None) -> None:
        self.root, self.variant = root, variant or self.variants[0]
        if self.variant not in self.variants:
            raise InputError(
                f"{root} is {self.title}, which has no variant {variant}. "
                + suggestion(self.variant, self.variants)
            )

    @classmethod
    def recognises(cls, root: Path) -> bool:
        return any(any(root.glob(sign)) for sign in cls.signs)

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """What its dataset.yaml would say."""

    def lacks(self, what: object, remedy: str = "Unpack the whole of it there.") -> InputError:
        return InputError(f"{self.root} looks like {self.title}, but has no {what}. {remedy}")

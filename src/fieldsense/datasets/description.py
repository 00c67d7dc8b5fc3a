"""dataset.yaml: what a data set says about itself, whatever its task."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from fieldsense.datasets.layout import SPLITS, Layout
from fieldsense.datasets.public import Public, public_root, recognise
from fieldsense.datasets.unpacked import Unpacked
from fieldsense.errors import InputError
from fieldsense.formats.documents import read_json, read_mapping, suggestion, validated
from fieldsense.formats.masks import UNKNOWN
from fieldsense.formats.orientation import Untagged
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.conventions import OURS, Convention
from fieldsense.sensors.derived import Method
from fieldsense.sensors.monocular import Output, Pixels
from fieldsense.sensors.registration import Registration
from fieldsense.streams.folders import audio_files, files, subfolders

Color = tuple[int, int, int]
Value = int | Color
"""What a mask holds at a pixel."""


def value_text(value: Value) -> str:
    """A value as it is written in YAML."""
    return str(value) if isinstance(value, int) else f'"#{bytes(value).hex()}"'


def _listed(given: Any) -> list[Any]:
    return [] if given is None else given if isinstance(given, list) else [given]


def _listed_or_mapped(given: Any) -> Any:
    return given if isinstance(given, dict) else _listed(given)


def _name(given: Any) -> str:
    if not isinstance(given, str | int | float) or not str(given).strip():
        raise ValueError(f"{given!r:.40} is not a name. Write a word, in quotes if need be.")
    return str(given).lower() if isinstance(given, bool) else str(given).strip()


def _value(given: Any) -> Value:
    text = str(given).strip() if isinstance(given, str | int) else ""
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        red, green, blue = bytes.fromhex(text[1:])
        return red, green, blue
    if re.fullmatch(r"-?[0-9]{1,9}", text):
        return int(text)
    raise ValueError(f'expected an id such as 3 or a colour such as "#00ff00", not {given!r:.40}.')


def _color(given: Any) -> Value:
    if isinstance(given, list) and len(given) == 3 and all(part in range(256) for part in given):
        return given[0], given[1], given[2]
    if isinstance(given, str) and given.startswith("#"):
        return _value(given)
    raise ValueError(f'expected a colour such as "#00ff00" or [0, 255, 0], not {given!r:.40}.')


Name = Annotated[str, BeforeValidator(_name)]
Values = Annotated[tuple[Value, ...], BeforeValidator(lambda given: [_value(v) for v in _listed(given)])]


_OF_FILES = {"kind", "scale", "camera", "registration", "photo", "white"}
_OF_DEPTH_MODELS = {"model", "output", "pixels", "size"}
ALIGNED = "done"
"""As a `registration`: the stored frames have been registered already."""


class SensorEntry(BaseModel):
    """What the files of a sensor cannot say, or how to compute one that has none.

    `scale` is metres per stored unit, and `white` the stored value for a reflectance of 1.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    kind: Literal["image", "depth"] | None = None
    scale: PositiveFloat | None = None
    camera: Camera | None = None
    registration: Name | None = None
    photo: bool | None = None
    white: PositiveFloat | None = None
    derive: Method | None = None
    sources: Annotated[dict[Name, Name] | list[Name], BeforeValidator(_listed_or_mapped)] = Field(
        [], alias="from"
    )
    range: tuple[float, float] | None = None
    model: Name | None = None
    output: Output | None = None
    pixels: Pixels | None = None
    size: tuple[PositiveInt, PositiveInt] | None = None

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.kind == "image" and self.scale:
            raise ValueError("only depth has a scale. Remove `scale` or `kind`.")
        if self.camera and self.registration:
            raise ValueError("a registration takes the place of a camera of its own. Remove one.")
        given = {key for key, value in self if value}
        if (self.derive or self.sources) and (odd := sorted(given & _OF_FILES)):
            raise ValueError(f"`{odd[0]}` describes files, and a derived sensor has none. Remove it.")
        if self.derive != "monocular" and (odd := sorted(given & _OF_DEPTH_MODELS)):
            raise ValueError(f"`{odd[0]}` is for a depth model. Add `derive: monocular`, or remove it.")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("`range` is [low, high].")
        if self.derive == "monocular" and not (self.model and self.output):
            raise ValueError("add `model: FILE.onnx`, and `output: metres` or `output: relative-inverse`.")
        return self


class Description(BaseModel):
    """`classes` maps each name to its values in the masks, however the file wrote them."""

    model_config = ConfigDict(extra="forbid", frozen=True, protected_namespaces=())

    task: Literal["segmentation", "terrain", "motion", "localization"]
    classes: dict[Name, Values] = {}
    ignore: Values | None = None
    unannotated: Name | None = None
    aliases: dict[Name, Name] = {}
    moving: Annotated[tuple[int, ...], BeforeValidator(_listed)] = (1,)
    movable: Annotated[tuple[Name, ...], BeforeValidator(_listed)] | None = None
    colors: dict[Name, Annotated[Color, BeforeValidator(_color)]] = {}
    sensors: dict[Name, Annotated[SensorEntry, BeforeValidator(lambda given: given or {})]] = {}
    exclude: Annotated[tuple[Name, ...], BeforeValidator(_listed)] = ()
    camera: Camera | None = None
    base_frame: Name | None = None
    poses: Convention = OURS
    exif: Untagged | None = None
    synthetic: bool = False
    model_labelled: Name | None = None
    location: Name | None = Field(None, alias="root")
    variant: Name | None = None

    _path: Path = PrivateAttr(Path("dataset.yaml"))
    _public: Unpacked | None = PrivateAttr(None)

    @property
    def path(self) -> Path:
        """The YAML file. A public data set may have none yet."""
        return self._path

    @property
    def root(self) -> Path:
        return self.locate(self.location or "")

    @property
    def public(self) -> Unpacked | None:
        return self._public

    @property
    def layout(self) -> Layout:
        return self._public if isinstance(self._public, Layout) else Layout(self.root)

    @property
    def name(self) -> str:
        """The folder's name, and the file's too where a folder has several."""
        folder = self.root.resolve().name
        return folder if self._path.stem == "dataset" else f"{folder}-{self._path.stem}"

    @property
    def by_color(self) -> bool:
        """Whether masks are read by their colours, and not by ids."""
        return any(isinstance(value, tuple) for values in self.classes.values() for value in values)

    @property
    def ignored(self) -> tuple[Value, ...]:
        """The mask values that are no class. The default, 255, gives way to a class that claims it."""
        if self.ignore is None:
            claimed = any(UNKNOWN in values for values in self.classes.values())
            return () if claimed or self.by_color else (UNKNOWN,)
        return tuple(
            (v, v, v) if self.by_color and isinstance(v, int) and v in range(256) else v for v in self.ignore
        )

    def entry(self, sensor: str) -> SensorEntry:
        return self.sensors.get(sensor) or SensorEntry.model_validate({})

    def locate(self, path: str) -> Path:
        """A path as the file wrote it."""
        return self._path.parent / os.path.expanduser(path)  # noqa: PTH111 (never raises)

    def portable_sensors(self) -> dict[str, dict[str, Any]]:
        """`sensors` for a YAML file that lies elsewhere."""
        entries = {
            name: entry.model_dump(mode="json", by_alias=True, exclude_defaults=True)
            for name, entry in self.sensors.items()
        }
        for entry in entries.values():
            for key in {"model", "registration"} & entry.keys():
                if entry[key] != ALIGNED:
                    entry[key] = str(self.locate(entry[key]).resolve())
        return entries

    def registration(self, sensor: str) -> Registration | None:
        file = self.entry(sensor).registration
        return read_json(self.locate(file), Registration) if file and file != ALIGNED else None

    def is_depth(self, sensor: str) -> bool:
        entry = self.entry(sensor)
        return entry.kind == "depth" if entry.kind else bool(entry.scale) or sensor.lower() == "depth"

    @model_validator(mode="before")
    @classmethod
    def _task_is_asked_for(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A missing task is then reported with the choices."""
        return {"task": None, **given}

    @field_validator("classes", "sensors", mode="before")
    @classmethod
    def _as_mapping(cls, given: Any, info: ValidationInfo) -> Any:
        if isinstance(given, str):
            raise ValueError("write a list in brackets, such as [a, b].")
        if not isinstance(given, list):
            return given or {}
        names = [_name(name) for name in given]
        if twice := [name for i, name in enumerate(names) if name in names[:i]]:
            raise ValueError(f"{twice[0]} is listed twice. Give each a name of its own.")
        return {name: i if info.field_name == "classes" else {} for i, name in enumerate(names)}

    @model_validator(mode="after")
    def _values_are_unambiguous(self) -> Self:
        if len(self.classes) > UNKNOWN:
            raise ValueError(f"there are {len(self.classes)} classes. Merge them into at most {UNKNOWN}.")
        if empty := [name for name, values in self.classes.items() if not values]:
            raise ValueError(f"class {empty[0]} has no value. Give it an id or a colour.")
        owners: dict[Value, str] = {}
        for owner, values in [*self.classes.items(), ("`ignore`", self.ignored)]:
            for value in values:
                if isinstance(value, tuple) != self.by_color:
                    raise ValueError(f"{owner}: {value_text(value)} mixes ids with colours. Use one kind.")
                if owners.setdefault(value, owner) != owner:
                    raise ValueError(
                        f"{value_text(value)} is both {owners[value]} and {owner}. Give each its own, as in "
                        'classes: {sky: 1, road: [2, 3]} or classes: {sky: "#0078ff", road: "#aaaaaa"}'
                    )
        return self

    @model_validator(mode="after")
    def _references_exist(self) -> Self:
        declared = self.classes or self.task != "terrain"  # terrain's may come from its folders
        if declared and (unknown := [name for name in self.colors if name not in self.classes]):
            raise ValueError(f"colors.{unknown[0]} is not a class. {suggestion(unknown[0], self.classes)}")
        named = {"movable": self.movable, "unannotated": [self.unannotated], "aliases": self.aliases.values()}
        for key, names in named.items():
            if unknown := [name for name in names or () if name and name not in self.classes]:
                remedy = suggestion(unknown[0], self.classes) if self.classes else "Add a line of `classes`."
                raise ValueError(f"{key}: {unknown[0]} is not a class. {remedy}")
        if not self.camera and (own := [name for name, entry in self.sensors.items() if entry.camera]):
            raise ValueError(
                f"{own[0]} has a camera of its own, so the main one is needed too. "
                "Add a line: camera: {fx: ..., fy: ..., cx: ..., cy: ...}"
            )
        return self


def load_description(path: Path | str) -> Description:
    """Read a YAML file, the dataset.yaml in a folder, or what a public data set's files say."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a data set's folder, or its YAML file.")
    file = path / "dataset.yaml" if path.is_dir() else path
    if not file.exists() and not recognise(path):
        raise undescribed(path)
    given = read_mapping(file) if file.exists() else {}
    where: dict[str, Any] = {key: given[key] for key in ("root", "variant") if key in given}
    place = _described(file, {"task": "segmentation", **where})
    if not place.root.is_dir():
        raise InputError(f"{file}: root is {place.root}, which is not a folder. Correct it.")
    if kind := recognise(place.root, given.get("task")):
        return _public_description(file, given, kind(place.root, place.variant))
    if place.variant:
        raise InputError(
            f"{file}: only a public data set has variants, and {place.root} is none. "
            "Give its folder as `root`, or remove `variant`."
        )
    return _described(file, given)


def loose_description(folder: Path) -> Description:
    """That of a data set, or an empty one for a folder of sensors' folders that has no dataset.yaml."""
    if not folder.is_dir() or (folder / "dataset.yaml").exists() or recognise(folder, Public.task):
        return load_description(folder)
    if (folder.parent / "dataset.yaml").exists() or public_root(folder) not in (None, folder):
        raise undescribed(folder)
    return _described(folder / "dataset.yaml", {"task": "segmentation"})


def enclosing_description(path: Path) -> Description | None:
    """That of the data set in whose split this folder or file lies, or of the public one that it names."""
    path = Path(os.path.abspath(path))  # noqa: PTH100 (a link to a split still belongs where it lies)
    file = path.parent if path.name in SPLITS else path
    if file.suffix.lower() in (".yaml", ".yml") and file.is_file():
        return load_description(file)
    split = next(
        (folder for folder in [path, *path.parents][: 3 + path.is_file()] if folder.name in SPLITS), None
    )
    if split and (split.parent / "dataset.yaml").is_file():
        return load_description(split.parent)
    root = public_root(path)
    return load_description(root) if root else None


def _described(file: Path, document: dict[str, Any]) -> Description:
    description = validated(document, Description, str(file))
    description._path = file
    return description


def _public_description(file: Path, given: dict[str, Any], public: Unpacked) -> Description:
    """The user's keys replace the data set's own. Other classes are made from the same mask values."""
    own = {"task": public.task, **public.describe()}
    if "classes" in given:
        own.pop("colors", None)
    description = _described(file, own | given)
    update: dict[str, Any] = {"sensors": _described(file, own).sensors | description.sensors}
    if isinstance(public, Public):
        claimed = {value for values in description.classes.values() for value in values}
        ignored = [*(description.ignore or ()), *(v for v in public.label_values if v not in claimed)]
        update["ignore"] = tuple(dict.fromkeys(ignored))
    description = description.model_copy(update=update)
    description._public = public
    return description


def undescribed(folder: Path) -> InputError:
    """What to say of a folder that is no data set."""
    if whole := folder.parent if (folder.parent / "dataset.yaml").exists() else public_root(folder):
        return InputError(f"{folder} is part of a data set. Give the whole of it: {whole}")
    for name in subfolders(folder):
        if os.access(folder / name, os.X_OK) and (kind := recognise(folder / name)):
            return InputError(f"{folder} has no dataset.yaml. For {kind.title}, give {folder / name}")
    if not subfolders(folder) and (archives := sorted(files(folder, (".zip", ".tgz", ".tar", ".gz")))):
        return InputError(f"{folder} has no dataset.yaml. Unpack {archives[0].name}, and give its folder.")
    if audio_files(folder / "train"):
        return InputError(f"{folder} has no dataset.yaml. Write one, with the line `task: terrain`.")
    return InputError(
        f"{folder} has no dataset.yaml. Write one, with lines such as `task: segmentation` and "
        "`classes: [sky, trail, grass]`."
    )

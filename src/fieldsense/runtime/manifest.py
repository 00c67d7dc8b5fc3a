"""model.json: everything about a model that is not a tensor."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

from fieldsense.formats.audio import RATES
from fieldsense.geometry.camera import Camera
from fieldsense.sensors.derived import Derived
from fieldsense.sensors.monocular import Pixels
from fieldsense.sensors.motion.pairing import FlowSource
from fieldsense.sensors.spec import Sensor

FORMAT = 1
MAX_SENSORS = 6
"""A graph has outputs for every subset of its sensors, which doubles with each."""

Level = Annotated[int, Field(ge=0, le=255)]
Seconds = Annotated[float, Field(ge=0.05, le=10)]
Method = Literal["taylor", "thesis", "l1"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Architecture(Record):
    """A name in the registry, and the constructor's options."""

    name: str
    options: dict[str, Any] = {}


class Trial(Record):
    """How a variant did in training, against the fp32 network.

    `loss` is the fall in the task's score on validation data, `agreement` the share of equal answers on
    the stored input, and `ms` the time for that input.
    """

    loss: float
    agreement: float
    ms: float
    kept: bool


class Provenance(Record):
    """What made the model. `seconds` counts optimisation only."""

    command: str
    seed: int
    steps: int
    seconds: float
    device: str
    frames: dict[str, int]
    config: dict[str, Any]
    versions: dict[str, str]


class Footprint(Record):
    """`operations` are multiply-accumulates, and `miou` is on validation data."""

    operations: int
    parameters: int
    miou: float


class Pruning(Record):
    """The last pruning, counted at `size`. The network is narrower than its architecture builds it."""

    method: Method
    size: tuple[PositiveInt, PositiveInt]
    before: Footprint
    after: Footprint


class Manifest(Record):
    """What models of every task have."""

    format: Literal[1] = 1
    task: str
    architecture: Architecture
    classes: tuple[str, ...] = Field(default=(), max_length=255)
    colors: tuple[tuple[Level, Level, Level], ...] = ()
    synthetic: bool = False
    parameters: int = 0
    validation: dict[str, float] = {}
    machine: str = ""
    variants: dict[str, Trial] = {}
    training: Provenance | None = None
    pruning: Pruning | None = None
    files: tuple[str, ...] = ()


class SegmentationManifest(Manifest):
    """`size` is the working size. `temperatures` calibrate each subset of the streams, by `subset_key`.

    The robot gives `sensors`. The network reads those, or else `inputs`, which may be `derived` from them.
    """

    task: Literal["segmentation"] = "segmentation"
    sensors: tuple[Sensor, ...] = Field(min_length=1, max_length=MAX_SENSORS)
    derived: tuple[Derived, ...] = ()
    inputs: tuple[str, ...] = Field(default=(), max_length=MAX_SENSORS)
    encodings: dict[str, str] = {}
    camera: Camera | None = None
    size: tuple[PositiveInt, PositiveInt]
    temperatures: dict[str, PositiveFloat] = {}

    @property
    def streams(self) -> tuple[Sensor, ...]:
        """What the network reads, in order."""
        by_name = {sensor.name: sensor for sensor in (*self.sensors, *self.derived)}
        return tuple(by_name[name] for name in self.inputs) or self.sensors


class TerrainManifest(Manifest):
    """Every `hop_s`, the last `clip_s` of sound go to the graph as `samples` samples.

    `rate` is that of the training recordings. `memory` is the shape of what the graph carries between clips,
    `window` of them. Under `floor_db` a clip may be silence, and under `mute_db` it is.
    """

    task: Literal["terrain"] = "terrain"
    rate: int = Field(ge=RATES[0], le=RATES[-1])
    samples: int = Field(gt=0, le=10**6)
    clip_s: Seconds
    hop_s: Seconds
    window: PositiveInt = 1
    memory: tuple[Annotated[int, Field(gt=0, le=4096)], ...] = Field(default=(), max_length=3)
    floor_db: float
    mute_db: float
    temperature: PositiveFloat = 1


class MotionManifest(Manifest):
    """`size` is the working size, and `depth` that sensor as training saw it.

    `flow`, `suppress` and `exact` are as in `Pairer`. Only the `movable` classes, if any are named, can move.
    `memories` and `pictures_past` are as in `MotionNetwork`, and say which inputs the graph has.
    """

    task: Literal["motion"] = "motion"
    size: tuple[PositiveInt, PositiveInt]
    camera: Camera | None = None
    depth: Sensor | None = None
    flow: FlowSource = "dis"
    flow_pixels: Pixels = "-1..1"
    suppress: bool = True
    exact: bool = False
    movable: tuple[str, ...] = ()
    memories: int = Field(default=0, ge=0, le=3)
    pictures_past: bool = False


class Regression(Record):
    """What a pose regressor needs. `view` is the pinhole camera whose frames its graph reads.

    The graph gives `poses`, the global one about `origin`, and carries `memory` numbers between frames.
    `step_m` and `step_rad` are how far its two streams usually disagreed on validation data.
    """

    view: Camera
    origin: tuple[float, float, float]
    poses: tuple[Literal["pose", "odometry"], ...] = Field(min_length=1)
    memory: int = Field(default=0, ge=0, le=10**9)
    step_m: PositiveFloat = 1
    step_rad: PositiveFloat = 1


class Mapped(Record):
    """What the map holds. The errors are its poses', as `check` gives them."""

    views: int
    points: int
    neighbours_px: float | None
    revisits_px: float | None
    seconds: float


class LocalizationManifest(Manifest):
    """`size` is the working size, and `camera` the one that took the training frames."""

    task: Literal["localization"] = "localization"
    size: tuple[PositiveInt, PositiveInt]
    camera: Camera | None = None
    regression: Regression | None = None
    map: Mapped | None = None


MANIFESTS: dict[str, type[Manifest]] = {
    "segmentation": SegmentationManifest,
    "terrain": TerrainManifest,
    "motion": MotionManifest,
    "localization": LocalizationManifest,
}

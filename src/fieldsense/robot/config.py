"""robot.yaml: which models run over which source, and where their answers go."""

import math
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from fieldsense.formats.documents import read_yaml, suggestion
from fieldsense.geometry.camera import Camera
from fieldsense.geometry.poses import Pose, mounted_pose
from fieldsense.robot.messages import TYPES
from fieldsense.robot.trail_settings import TrailSettings

Ros = Literal["ros1", "ros2"]
ROS = "ros1", "ros2"
VIEWER, RERUN_URL = "viewer", "rerun+"


def _ending(*suffixes: str) -> AfterValidator:
    def check(path: Path) -> Path:
        if path.suffix not in suffixes:
            raise ValueError(f"{path} should end in {' or '.join(suffixes)}.")
        return path

    return AfterValidator(check)


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class Mounting(_Section):
    """The camera in the base frame. Positive angles turn it left, tip it down and lean it to the right."""

    x_m: float = 0
    y_m: float = 0
    z_m: float
    yaw_deg: float = 0
    pitch_deg: float = 0
    roll_deg: float = 0

    @property
    def base_from_camera(self) -> Pose:
        angles = map(math.radians, (self.yaw_deg, self.pitch_deg, self.roll_deg))
        return mounted_pose((self.x_m, self.y_m, self.z_m), *angles)


class Frames(_Section):
    base: str = "base_link"
    odom: str = "odom"
    map: str = "map"
    map_axes: Literal["ros", "opencv"] = "ros"
    """Whether the localiser's training poses have z up, or y down as in a camera's own frame."""
    visual_odom: str = "visual_odom"
    """Not `odom`, whose origin is that of the robot's own odometer."""
    camera: str = "camera_optical_frame"
    """For images that name no frame."""


class Timing(_Section):
    rate_hz: float = Field(default=10, ge=1, le=100)
    """Paths come at least this often."""
    tolerance_s: PositiveFloat = 0.05
    patience_s: PositiveFloat = 0.2
    stall_s: PositiveFloat = 1.0


class Outputs(_Section):
    ros: Ros | None = None
    bag: Annotated[Path, _ending(".mcap", ".bag")] | None = None
    video: Annotated[Path, _ending(".mp4")] | None = None
    rerun: str | None = None
    namespace: str = "/fieldsense"
    omit: tuple[str, ...] = ()

    @field_validator("namespace")
    @classmethod
    def _a_ros_name(cls, name: str) -> str:
        if not (name.isascii() and all(part.isidentifier() for part in name.strip("/").split("/"))):
            raise ValueError(f"{name!r} is no ROS name. Use letters, digits, _ and /, as in /fieldsense.")
        return f"/{name.strip('/')}"

    @field_validator("omit")
    @classmethod
    def _known(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if odd := [name for name in names if name not in TYPES]:
            raise ValueError(f"{odd[0]} is no output. {suggestion(odd[0], TYPES)}")
        return names

    @field_validator("rerun")
    @classmethod
    def _a_destination(cls, where: str | None) -> str | None:
        if where and not (where == VIEWER or where.startswith(RERUN_URL) or where.endswith(".rrd")):
            raise ValueError(f"give {VIEWER}, FILE.rrd or rerun+http://HOST:9876/proxy, not {where!r}.")
        return where

    @property
    def rerun_file(self) -> Path | None:
        return Path(self.rerun) if self.rerun and self.rerun.endswith(".rrd") else None


class RobotConfig(_Section):
    source: str
    """A bag, a video, camera[:DEVICE], ros1 or ros2."""
    models: tuple[Path, ...] = Field(min_length=1)
    realtime: bool = False
    sim_time: bool = False
    microphone: bool | int | str = False
    topics: dict[str, str | None] = {}
    scales: dict[str, PositiveFloat] = {}
    camera: Camera | None = None
    mounting: Mounting | None = None
    frames: Frames = Frames()
    timing: Timing = Timing()
    trail: TrailSettings | None = None
    outputs: Outputs = Outputs()
    engine: str | None = None
    threads: PositiveInt | None = None

    @field_validator("models", mode="before")
    @classmethod
    def _listed(cls, models: object) -> object:
        return [models] if isinstance(models, str) else models

    @field_validator("trail", mode="before")
    @classmethod
    def _bare_means_defaults(cls, trail: object) -> object:
        return {} if trail is None else trail

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.source in ROS and self.outputs.ros not in (None, self.source):
            raise ValueError(f"outputs.ros is {self.outputs.ros}, but source is {self.source}. Use one ROS.")
        if not (self.ros or self.outputs.bag or self.outputs.video or self.outputs.rerun):
            raise ValueError("the answers would go nowhere. Add a line such as `outputs: {bag: out.mcap}`.")
        if self.microphone is not False and not self.live:
            raise ValueError("a microphone cannot be heard beside a recording. Leave out `microphone`.")
        return self

    @property
    def device(self) -> str | None:
        """Of a source that is a camera."""
        kind, _, device = self.source.partition(":")
        return (device or "0") if kind == "camera" else None

    @property
    def live(self) -> bool:
        return self.source in ROS or self.device is not None

    @property
    def ros(self) -> str | None:
        return self.source if self.source in ROS else self.outputs.ros


def read_config(path: Path) -> RobotConfig:
    """Its paths count from its own folder, since a launcher's working directory may be anywhere."""

    def at(place: Path | str) -> Path:
        return path.parent / Path(place).expanduser()

    config = read_yaml(path, RobotConfig)
    outputs = config.outputs
    files = {
        "bag": outputs.bag and at(outputs.bag),
        "video": outputs.video and at(outputs.video),
        "rerun": str(at(outputs.rerun_file)) if outputs.rerun_file else outputs.rerun,
    }
    places = {
        "source": config.source if config.live else str(at(config.source)),
        "models": tuple(map(at, config.models)),
        "outputs": outputs.model_copy(update=files),
    }
    return config.model_copy(update=places)

"""The `trail:` section of robot.yaml."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat


class TrailSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    costs: dict[str, Annotated[int, Field(ge=0, le=99)]] = Field({"trail": 0}, min_length=1)
    """By class name. A class without one is an obstacle."""
    width_m: PositiveFloat = 0.7
    height_m: PositiveFloat = 1.5
    """The robot passes under what is higher."""
    clearance_m: NonNegativeFloat = 0.1
    """The least room on each side."""
    turn_radius_m: PositiveFloat = 1.25
    resolution_m: float = Field(0.05, ge=0.01, le=0.5)
    reach_m: float = Field(6.0, ge=1, le=50)
    least_path_m: PositiveFloat = 1.0
    """With less of a way than this past the blind zone, the robot stops."""
    obstacle_height_m: PositiveFloat = 0.15
    max_slope_deg: float = Field(20.0, ge=1, le=45)
    min_confidence: float = Field(0.0, ge=0, le=1)
    """Labels that are less sure count as unseen. At 0, confidence is not read."""
    max_age_s: PositiveFloat = 0.5
    """The oldest perception that the pipeline trusts."""

    @property
    def half_lane_m(self) -> float:
        """The room that the robot needs on each side of its centre."""
        return self.width_m / 2 + self.clearance_m

"""Topics and their messages, whether from a bag or live."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Self

from fieldsense.formats import ros_messages


@dataclass(frozen=True)
class Topic:
    name: str
    type: str
    """As in sensor_msgs/msg/Image, or ROS 1's sensor_msgs/Image."""
    count: int | None = None
    """Of its messages, in a bag."""

    @property
    def kind(self) -> str:
        """The type without its package."""
        return self.type.rpartition("/")[2]


@dataclass(frozen=True, eq=False)
class Message:
    topic: str
    stamp_ns: int
    frame_id: str
    body: Any = field(repr=False)

    @classmethod
    def of(cls, topic: str, body: Any, received_ns: int) -> Self:
        """With the header's stamp, or else the time of its receipt."""
        frame_id = getattr(getattr(body, "header", None), "frame_id", "")
        return cls(topic, ros_messages.stamp_ns(body) or received_ns, frame_id, body)


def seconds(stamp_ns: int) -> Decimal:
    """With all nine digits."""
    return Decimal(stamp_ns).scaleb(-9)

"""ROS 1, through rospy."""

import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from fieldsense.errors import InputError
from fieldsense.robot.config import RobotConfig
from fieldsense.robot.messages import TIME, Msg
from fieldsense.robot.node import message_class, missing_library
from fieldsense.streams.messages import Message, Topic

_QUEUE, _BUFFER_BYTES, _PARTING_S = 10, 2**21, 0.2


class Ros1:
    def __init__(self, name: str, _: RobotConfig) -> None:
        try:
            self._rospy = rospy = import_module("rospy")
        except ImportError as error:
            raise missing_library("rospy", error) from error
        graph = import_module("rosgraph")
        if not graph.is_master_online():
            raise InputError(f"No ROS master answers at {graph.get_master_uri()}. Start roscore.")
        rospy.init_node(name, argv=[], disable_signals=True, disable_rosout=True)
        self._master, self._publishers = graph.Master(rospy.get_name()), dict[str, Any]()

    def alive(self) -> bool:
        return not self._rospy.is_shutdown()

    def stamp_ns(self) -> int:
        return self._rospy.get_rostime().to_nsec()

    def topics(self) -> dict[str, Topic]:
        try:
            return {name: Topic(name, type) for name, type in self._master.getPublishedTopics("")}
        except OSError:  # the master is gone, but the connections that it made go on
            return {}

    def subscribe(self, topic: Topic, hear: Callable[[Message], None]) -> None:
        # With no queue_size nothing is dropped here, where it could not be counted.
        self._rospy.Subscriber(
            topic.name,
            message_class(topic.type),
            lambda body: hear(Message.of(topic.name, body, self.stamp_ns())),
            buff_size=_BUFFER_BYTES,
            tcp_nodelay=True,
        )

    def advertise(self, topic: str, type: str) -> None:
        kind = message_class(type)
        self._publishers[topic] = self._rospy.Publisher(topic, kind, queue_size=_QUEUE, tcp_nodelay=True)

    def wants(self, topic: str) -> bool:
        return self.alive() and self._publishers[topic].get_num_connections() > 0

    def send(self, topic: str, message: Msg, time_ns: int) -> None:
        self._publishers[topic].publish(message.build(self._make))

    def close(self) -> None:
        time.sleep(_PARTING_S)  # rospy drops what is queued, and cannot tell when the last stop has left
        self._rospy.signal_shutdown("finished")

    def _make(self, type: str, fields: dict[str, Any]) -> object:
        if type == TIME:
            return self._rospy.Time(*fields.values())
        return message_class(type)(**{name: _plain(value) for name, value in fields.items()})


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.tobytes() if value.dtype == np.uint8 else value.tolist()
    return value

"""ROS 2, through rclpy."""

import array
import threading
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from fieldsense.robot.config import RobotConfig
from fieldsense.robot.messages import IMAGE, Level, Msg
from fieldsense.robot.node import message_class, missing_library
from fieldsense.streams.messages import Message, Topic
from fieldsense.streams.topics import IMAGES

_QUEUE, _SMALL_MESSAGES = 10, 100
_DISCOVERY_S, _PARTING_S = 1.0, 0.5


class Ros2:
    def __init__(self, name: str, config: RobotConfig) -> None:
        try:
            self._rclpy = rclpy = import_module("rclpy")
        except ImportError as error:
            raise missing_library("rclpy", error) from error
        self._qos, self._publishers = import_module("rclpy.qos"), dict[str, Any]()
        # A context of our own leaves the caller's nodes alone, and signals to us: the last stop needs it.
        self._context = rclpy.Context()
        self._context.init(args=[])
        sim_time = rclpy.Parameter("use_sim_time", value=config.sim_time)
        self._node = rclpy.create_node(name, context=self._context, parameter_overrides=[sim_time])
        self._executor = import_module("rclpy.executors").SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self._node)
        self._spinner = threading.Thread(target=self._executor.spin, daemon=True)
        self._spinner.start()
        self._settled_s = time.monotonic() + _DISCOVERY_S

    def alive(self) -> bool:
        return self._spinner.is_alive()

    def stamp_ns(self) -> int:
        return self._node.get_clock().now().nanoseconds

    def topics(self) -> dict[str, Topic]:
        time.sleep(max(self._settled_s - time.monotonic(), 0))  # a choice among half of them may be wrong
        every = self._node.get_topic_names_and_types()
        return {name: Topic(name, types[0]) for name, types in every if self._node.count_publishers(name)}

    def subscribe(self, topic: Topic, hear: Callable[[Message], None]) -> None:
        qos, latched = self._qos, self._qos.DurabilityPolicy.TRANSIENT_LOCAL
        offers = [one.qos_profile for one in self._node.get_publishers_info_by_topic(topic.name)]
        if topic.kind in IMAGES:
            profile = qos.qos_profile_sensor_data
        elif offers and all(one.durability == latched for one in offers):  # such as tf_static, sent only once
            profile = qos.QoSProfile(
                depth=_SMALL_MESSAGES, durability=latched, reliability=offers[0].reliability
            )
        else:
            profile = qos.QoSProfile(depth=_SMALL_MESSAGES, reliability=qos.ReliabilityPolicy.BEST_EFFORT)
        self._node.create_subscription(
            message_class(topic.type),
            topic.name,
            lambda body: hear(Message.of(topic.name, body, self.stamp_ns())),
            profile,
        )

    def advertise(self, topic: str, type: str) -> None:
        profile = self._qos.qos_profile_sensor_data if type == IMAGE else _QUEUE
        self._publishers[topic] = self._node.create_publisher(message_class(type), topic, profile)

    def wants(self, topic: str) -> bool:
        return self._publishers[topic].get_subscription_count() > 0

    def send(self, topic: str, message: Msg, time_ns: int) -> None:
        self._publishers[topic].publish(message.build(_make))

    def close(self) -> None:
        patience = import_module("rclpy.duration").Duration(seconds=_PARTING_S)
        for publisher in self._publishers.values():
            publisher.wait_for_all_acked(patience)
        self._executor.shutdown()
        self._spinner.join(_PARTING_S)
        self._node.destroy_node()
        self._context.try_shutdown()


def _make(type: str, fields: dict[str, Any]) -> object:
    return message_class(type)(**{name: _plain(value) for name, value in fields.items()})


def _plain(value: object) -> object:
    """rclpy checks any other array of bytes one element at a time."""
    if isinstance(value, np.ndarray) and value.itemsize == 1:
        return array.array(value.dtype.char, value.tobytes())
    return bytes([value]) if isinstance(value, Level) else value

"""The stages in which a VLocNet is trained: each task alone, and then all together."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from torch import nn

from fieldsense.errors import InputError
from fieldsense.networks.localization.streams import Stream
from fieldsense.networks.localization.vlocnet import VLocNet
from fieldsense.training.localization.config import RegressionConfig

_COSTS = {"pose": 1, "odometry": 1.2, "semantics": 2.5}
_COST_OF_COPIES = 0.65


@dataclass(frozen=True)
class Plan:
    """`steps` sets its share, and `rate` is a factor on the config's. With `copies`, it starts the odometry
    streams from the pose stream."""

    name: str
    tasks: Sequence[str]
    steps: float
    frozen: Sequence[nn.Module]
    rate: float = 1
    copies: bool = False

    @property
    def cost(self) -> float:
        return _COST_OF_COPIES if self.copies else sum(_COSTS[task] for task in self.tasks)


def plans(network: VLocNet, config: RegressionConfig, trained: Collection[str], labelled: bool) -> list[Plan]:
    """`trained` names the tasks whose streams come from stored models, and need no stage of their own."""
    tasks, steps = network.tasks, {str(name): length for name, length in config.stages.items()}
    fixed = _early(network, config.frozen) if config.frozen and (config.pretrained or trained) else []
    if network.semantic and not labelled:  # nothing would keep its classes right
        fixed.append(network.semantic)
    if len(tasks) == 1:
        return [Plan(tasks[0], tasks, steps.get(tasks[0]) or 1, fixed)]

    found, known = [], {*trained}
    for task in tasks:
        if task not in trained and steps.get(task):
            copies = _copies(network) if task == "odometry" and "pose" in known else []
            shared = network.encoder.part(through=network.options["shared"])
            kept = copies or [shared] * (task == "pose" and "odometry" in known)
            found.append(Plan(task, [task], steps[task], [*fixed, *kept], copies=bool(copies)))
            known.add(task)
    if steps.get("joint"):
        found.append(Plan("joint", tasks, steps["joint"], fixed, config.joint_rate if known else 1))
    elif not found or {*tasks} - known:
        left = min({*tasks} - known, default="joint")
        raise InputError(f"`stages` leaves {left} untrained. Give it, or joint, a share above 0.")
    return found


def _copies(network: VLocNet) -> list[nn.Module]:
    """The pose stream and its copies. While they stay equal, their features differ only by the motion."""
    assert network.odometry
    return [network.encoder, network.odometry.encoder["previous"], network.odometry.encoder["current"]]


def _early(network: VLocNet, through: str) -> list[nn.Module]:
    streams = [one for one in network.modules() if isinstance(one, Stream)]
    units = (unit for stream in streams for unit in stream.part(through=through).values())
    return [unit for unit in units if not hasattr(unit, "widened")]  # whose new inputs start unread

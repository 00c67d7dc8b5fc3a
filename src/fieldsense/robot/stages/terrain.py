"""What the wheels roll on."""

import logging
from functools import partial

from fieldsense.formats.ros_messages import sound_of
from fieldsense.robot.messages import Level, Status, diagnostics, header
from fieldsense.robot.readings import Chunk
from fieldsense.robot.stages.base import Stage, Wiring
from fieldsense.runtime.terrain import TerrainClassifier, Window

log = logging.getLogger(__name__)


class Listener:
    """A model fed with messages. Its windows' times are on their clock."""

    def __init__(self, model: TerrainClassifier) -> None:
        self.model, self._warned = model, False

    def __call__(self, chunk: Chunk) -> list[Window]:
        sound, rate = sound_of(chunk.message.body, chunk.info)
        if not (rate or self._warned):
            self._warned = True
            said = "%s has no audio_info, so mono S16LE at training's %d Hz is assumed."
            log.warning(said, chunk.message.topic, self.model.manifest.rate)
        return self.model(sound, rate or self.model.manifest.rate, chunk.message.stamp_ns / 1e9)


class TerrainStage(Stage):
    task, needs, outputs = "terrain", ("audio",), ("terrain",)

    def __init__(self, model: TerrainClassifier) -> None:
        super().__init__()
        self._listen, self._classes = Listener(model), model.classes

    def _work(self, chunk: Chunk, wiring: Wiring) -> Status:
        for window in self._listen(chunk):
            values = {
                "confidence": f"{window.confidence:.3f}",
                "seconds": f"{window.end_s - window.start_s:.3f}",
                **{
                    f"p_{name}": f"{p:.3f}"
                    for name, p in zip(self._classes, window.probabilities, strict=True)
                },
            }
            head = header(max(round(window.start_s * 1e6), 0) * 1000, chunk.message.frame_id)
            wiring.send(
                "terrain", partial(diagnostics, head, [Status("terrain", Level.OK, window.label, values)])
            )
            wiring.scene.terrain = window.label
        return self._health({})

"""The one training loop. A task gives it stages; it keeps the pace, the logs and the checkpoint."""

import io
import logging
import math
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import lightning as L
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torch.utils.tensorboard import SummaryWriter

from fieldsense.errors import InputError
from fieldsense.formats.outputs import write_atomically
from fieldsense.reports.progress import duration, progress
from fieldsense.training.machine import Machine
from fieldsense.training.pace import Pace, Schedule

log = logging.getLogger(__name__)

_SAVE_EVERY_S = 40
_LOG_EVERY = 10
_SCORING_SHARE = 0.015


class Diverged(InputError):
    """The loss is no longer a number."""


@dataclass(frozen=True)
class Stage:
    """A stretch of training. `batch` gives the same batch for the same step, so a run resumes exactly.

    `optimizer` makes groups that each have a `peak_lr`. `score` is shown in curves and never chooses
    anything. `share` and `cost` are as in `Pace`. `frozen` modules keep their weights and statistics.
    """

    name: str
    module: nn.Module
    batch: Callable[[int], Any]
    loss: Callable[[Any], Tensor]
    optimizer: Callable[[], torch.optim.Optimizer]
    score: Callable[[], dict[str, float]]
    schedule: Schedule = "trapezoid"
    share: float = 1
    cost: float = 1
    frozen: Sequence[nn.Module] = ()


class Run:
    """Trains the stages in turn, from `checkpoint` if that exists, and leaves the final state there."""

    def __init__(
        self,
        stages: Sequence[Stage],
        machine: Machine,
        checkpoint: Path,
        *,
        steps: int,
        minutes: float | None,
        seed: int,
    ) -> None:
        self.stages, self.machine, self.checkpoint, self.seed = stages, machine, checkpoint, seed
        self.modules = nn.ModuleList(stage.module for stage in stages)
        shares, costs = [stage.share for stage in stages], [stage.cost for stage in stages]
        self.pace = Pace.of(shares, costs, steps, minutes and minutes * 60)
        self.history: list[dict[str, Any]] = []
        self.optimizer_state: dict[str, Any] | None = None
        if checkpoint.exists():
            try:
                saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
                self.modules.load_state_dict(saved["modules"])
            except (RuntimeError, EOFError, UnpicklingError) as error:
                raise InputError(f"{checkpoint} is damaged. Delete it to start again.") from error
            self.pace, self.history = Pace(**saved["pace"]), saved["history"]
            self.optimizer_state = saved["optimizer"]
            log.info("Resuming after step %d.", self.pace.steps_taken)

    def fit(self) -> None:
        pace = self.pace
        if not self.stages:
            self.save(None)
            return
        board = SummaryWriter(self.checkpoint.with_suffix(""), purge_step=pace.steps_taken + 1)
        with board, progress() as show, self.machine.tuned(self.modules), _quiet_lightning():
            while pace.stage < len(self.stages):
                if not pace.stage_done:
                    self._fit_stage(_Fitting(self, self.stages[pace.stage], board, show))
                pace.next_stage()
                self.optimizer_state = None
                self.save(None)
        self.modules.cpu().eval().requires_grad_(True)

    def save(self, optimizer: torch.optim.Optimizer | None) -> None:
        content = io.BytesIO()
        state = {"modules": self.modules.state_dict(), "optimizer": optimizer and optimizer.state_dict()}
        torch.save({**state, "pace": asdict(self.pace), "history": self.history}, content)
        write_atomically(self.checkpoint, content.getvalue())

    def _fit_stage(self, fitting: "_Fitting") -> None:
        trainer = L.Trainer(
            accelerator=self.machine.device,
            devices=1,
            precision=self.machine.precision,
            max_epochs=1,
            barebones=True,
        )
        batches = DataLoader(
            _Batches(fitting.stage.batch, self.pace.step),
            batch_size=None,
            num_workers=self.machine.workers,
            multiprocessing_context="fork" if self.machine.workers else None,
            pin_memory=self.machine.device == "cuda",
        )
        trainer.fit(fitting, batches)


class _Batches(Dataset[Any]):
    """Endless, since `Pace` says when to stop."""

    def __init__(self, batch: Callable[[int], Any], start: int) -> None:
        self._batch, self._start = batch, start

    def __len__(self) -> int:
        return 10**9

    def __getitem__(self, index: int) -> Any:
        return self._batch(self._start + index)


class _Fitting(L.LightningModule):
    def __init__(
        self, run: Run, stage: Stage, board: SummaryWriter, show: Callable[[str, float | None], None]
    ) -> None:
        super().__init__()
        self.run, self.stage, self.board, self.show = run, stage, board, show
        self.module = stage.module.requires_grad_(True)
        self._losses: list[Tensor] = []
        self._set_modes()

    def _set_modes(self) -> None:
        self.module.train()
        for module in self.stage.frozen:
            module.eval().requires_grad_(False)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        self._optimizer = self.stage.optimizer()
        if self.run.optimizer_state:
            self._optimizer.load_state_dict(self.run.optimizer_state)
        return self._optimizer

    def on_train_start(self) -> None:
        self._clock = self._saved = time.perf_counter()
        self._next_score = self._clock + 10

    def training_step(self, batch: Any, _: int) -> Tensor:
        pace = self.run.pace
        torch.manual_seed(hash((self.run.seed, pace.stage, pace.step)) % 2**32)
        for group in self._optimizer.param_groups:
            group["lr"] = group["peak_lr"] * pace.rate(self.stage.schedule)
        loss = self.stage.loss(batch)
        self._losses.append(loss.detach())
        return loss

    def on_train_batch_end(self, *_: Any) -> None:
        pace, now = self.run.pace, time.perf_counter()
        pace.advance(now - self._clock)
        self._clock = now
        due = now - self._saved > _SAVE_EVERY_S
        if due or pace.stage_done or pace.step % _LOG_EVERY == 0:
            self._record()
        if due:
            self._saved = now
            self.run.save(self._optimizer)
        self.trainer.should_stop = pace.stage_done

    def _record(self) -> None:
        pace, started = self.run.pace, time.perf_counter()
        loss = torch.stack(self._losses).mean().item()
        self._losses.clear()
        if not math.isfinite(loss):
            raise Diverged(
                f"The loss diverged at step {pace.steps_taken}. Lower `learning_rate` in the config file."
            )
        values = {"loss": loss, "lr": max(group["lr"] for group in self._optimizer.param_groups)}
        if pace.stage_done or started > self._next_score:
            with torch.no_grad(), self.trainer.precision_plugin.forward_context():
                self.module.eval()
                values |= self.stage.score()
            self._set_modes()
            self._next_score = started + (time.perf_counter() - started) / _SCORING_SHARE
        for name, value in values.items():
            self.board.add_scalar(f"{self.stage.name}/{name}", value, pace.steps_taken)
        where = {"stage": self.stage.name, "step": pace.steps_taken, "seconds": pace.elapsed_s}
        self.run.history.append(where | values)

        if (left := pace.remaining_s) is not None:
            if pace.steps_taken == 2 * _LOG_EVERY:
                log.info("Training will take about %s.", duration(pace.elapsed_s + left))
            text = f"{self.stage.name}: step {pace.steps_taken}, loss {loss:.3f}, {duration(left)} left"
            self.show(text, pace.elapsed_s / (pace.elapsed_s + left))


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Without its banners and advice, and with Ctrl-C left as a KeyboardInterrupt."""
    logger, interrupt = logging.getLogger("lightning.pytorch"), signal.getsignal(signal.SIGINT)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    except SystemExit as stop:
        if not isinstance(stop.__context__, KeyboardInterrupt):
            raise SystemExit(stop.code or 128 + signal.SIGTERM) from None
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, interrupt)
        raise KeyboardInterrupt from None
    finally:
        logger.setLevel(level)

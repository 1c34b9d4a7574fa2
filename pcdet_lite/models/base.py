"""The base of all models: the training step, the optimizer, reading input to predict on, and saving settings."""

from __future__ import annotations

import importlib
import inspect
import itertools
import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import torch
from lightning import Callback, LightningModule
from lightning.pytorch.callbacks import Timer
from pydantic import Field
from torch import Tensor
from torch.nn import LeakyReLU, Linear, Module, ReLU, Sequential
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.conv import _ConvNd

from pcdet_lite.io.points import read_as_trained
from pcdet_lite.lightning_compat import find_callback
from pcdet_lite.models.averaging import MovingAverage
from pcdet_lite.models.optimization import Optimization
from pcdet_lite.models.serialization import CHECKPOINT_KEY, FORMAT_VERSION, public_name, to_builtins
from pcdet_lite.models.stages import check_replacement, choose_for_stages
from pcdet_lite.processing.cloud_stats import differences
from pcdet_lite.processing.features import SWEEP_AGE
from pcdet_lite.structures import Batch, Choice, DataSpec, DataStats, InputSpec, Scene, Task, UserError

log = logging.getLogger(__name__)

Length = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Points = str | os.PathLike | np.ndarray | Tensor | Scene

# Batch norm's momentum is at least this over the run's steps, or a short run would end with stale statistics.
NORM_MEMORY_SPANS = 30
MOST_OVERFLOWS = 10  # batches in a row whose loss may overflow float16


class Model(LightningModule, ABC):
    """The base of `Detector` and `Segmenter`.

    A subclass takes `data` and then its settings. They are the keys under `model`, and a checkpoint records them.

    Attributes:
        data: The classes, range and point features that the model was built for.
        optimization: The optimizer and its schedule.
        columns: The columns of point files that name none, as the training data had them.
        tta: Whether predictions merge mirrored views of a cloud by default.
        mirrors: The axes that `tta` mirrors, 0 for x and 1 for y: those that training did.
    """

    task: ClassVar[Task]

    def __init__(self, data: DataSpec) -> None:
        super().__init__()
        self.save_hyperparameters(ignore="data", logger=False)
        self.data = data
        self.optimization = Optimization()
        self.columns: Sequence[str] | None = None
        self.tta = False
        self.mirrors: Sequence[int] = (1,)
        self._total_steps, self._overflows = 1.0, 0
        self._warned: set[str] = set()
        self._frozen: Sequence[str] = ()

    def __setattr__(self, name: str, value: Any) -> None:
        if (old := vars(self).get("_modules", {}).get(name)) is not None:
            check_replacement(self, name, old, value)
        super().__setattr__(name, value)

    @classmethod
    def load_from_checkpoint(
        cls, checkpoint_path: Any, map_location: Any = None, *args: Any, plugins: Sequence[str] = (), **kwargs: Any
    ) -> Any:
        """Lightning's name for `pcdet_lite.load`. The module of a subclass of your own counts as a plugin."""
        if "data" in kwargs:  # the caller gives the constructor's arguments, as Lightning expects
            return super().load_from_checkpoint(checkpoint_path, map_location, *args, **kwargs)
        if unknown := [name for name in kwargs if name not in ("strict", "weights_only")]:
            raise UserError(f"A checkpoint holds its model's settings, so {', '.join(unknown)} cannot be given.")
        load = importlib.import_module("pcdet_lite").load  # on first use: it imports this module
        model = load(checkpoint_path, plugins=[*plugins, cls.__module__], device=map_location or "cpu")
        if not isinstance(model, cls):
            raise UserError(f"{checkpoint_path} holds a {type(model).__name__}, not a {cls.__name__}.")
        return model

    @classmethod
    def choose(cls, data: DataSpec, stats: DataStats, settings: Mapping[str, Any]) -> dict[str, Choice]:
        """Return values for the `settings` that may be `auto`, by dotted key. Only those that are `auto` get them."""
        return choose_for_stages(data, stats, settings)

    @property
    @abstractmethod
    def input_spec(self) -> InputSpec:
        """What the model needs of each cloud, such as a fixed number of points."""

    @abstractmethod
    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Return the weighted float32 loss terms by name. Every weight must reach one, even with no labels."""

    @abstractmethod
    def predict_scenes(self, scenes: Sequence[Scene]) -> list[Any]:
        """Return a prediction for each whole scene, in its file's coordinates. Validation and `predict` call this."""

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Return the optimizer's groups. One may have an `lr_factor`, or its own `lr` or `weight_decay`."""
        return [{"params": list(self.parameters())}]

    def inherit_classes(self, source: Any, labels: Mapping[int, int]) -> list[int]:
        """Take the outputs of a model with this network for the classes that it knows, and return their labels.

        `labels` gives the source's label for each such class of ours. By default the head's `inherit` does it.
        """
        inherit = getattr(getattr(self, "head", None), "inherit", None)
        return inherit(source.head, labels) if inherit else []

    def freeze_stages(self, names: Sequence[str]) -> None:
        """Hold these stages, or dotted parts of them, still in training: their weights and their norms' statistics."""
        modules = dict(self.named_modules())
        if unknown := [name for name in names if name not in modules]:
            stages = ", ".join(name for name, _ in self.named_children())
            raise UserError(f"model.freeze names {unknown[0]}, but the stages of this model are: {stages}.")
        for name in names:
            modules[name].requires_grad_(False)
        if names and not any(weight.requires_grad for weight in self.parameters()):
            raise UserError("model.freeze holds every weight still, so nothing would be learned. Leave a stage out.")
        self._frozen = names
        self.train(self.training)

    def compile_stages(self, **options: Any) -> None:
        """Run the `dense_stages` through `torch.compile`, with these options. The weights keep their names."""
        for stage in self.dense_stages():
            stage.compile(**options)

    def dense_stages(self) -> list[Module]:
        """Return the parts that call none of our ops, so that a compiler can take each whole."""
        return [module for module in self.modules() if type(module) is Sequential and _is_dense(module)]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for name in self._frozen:
            self.get_submodule(name).eval()
        return self

    def scene_of(self, points: Points, cropped: bool = False) -> Scene:
        """Read the input of `predict`, and warn once of each way in which it is unlike the training data."""
        scene = self._read(points)
        for topic, difference in differences(scene, self.data, cropped).items():
            if topic not in self._warned:
                self._warned.add(topic)
                log.warning(f"{scene.frame_id} is unlike the training data: {difference}")
        return scene

    def _read(self, points: Points) -> Scene:
        if isinstance(points, Scene):
            return points
        if isinstance(points, str | os.PathLike):
            cloud = read_as_trained(os.fspath(points), self.columns)
            return Scene(os.fspath(points), cloud.xyz, cloud.features)
        rows = points.detach().cpu().numpy() if isinstance(points, Tensor) else np.asarray(points)
        columns = ("x", "y", "z", *self.data.features)
        if columns[-1] == SWEEP_AGE and rows.shape[1:] == (len(columns) - 1,):  # a single sweep
            columns = columns[:-1]
        if rows.ndim != 2 or rows.shape[1] != len(columns):
            raise UserError(
                f"The points have shape {list(rows.shape)}, but the model takes [N, {len(columns)}]: "
                f"{', '.join(columns)}."
            )
        rows = rows.astype(np.result_type(rows, np.float32))
        return Scene("The input", rows[:, :3], dict(zip(columns[3:], rows[:, 3:].T, strict=True)))

    def views(self) -> list[np.ndarray]:
        """Return the `[3]` signs of x, y and z in each view that a prediction merges. The first changes nothing."""
        signs = [(1, -1) if self.tta and axis in self.mirrors else (1,) for axis in range(3)]
        return [np.array(view, np.float32) for view in itertools.product(*signs)]

    @contextmanager
    def inferring(self, tta: bool | None = None) -> Iterator[None]:
        """Run a block in eval mode and without gradients, and with or without `tta`, then restore the mode."""
        was_training, own_tta = self.training, self.tta
        self.tta = own_tta if tta is None else tta
        try:
            with torch.no_grad():
                self.eval()
                yield
        finally:
            self.train(was_training)
            self.tta = own_tta

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        may_overflow = torch.is_autocast_enabled("cuda") and torch.get_autocast_dtype("cuda") == torch.float16
        statistics = [buffer for norm in self._norms() for buffer in norm.buffers()] if may_overflow else []
        saved = torch._foreach_mul(statistics, 1) if statistics else ()
        terms = self.losses(batch)
        stacked = torch.stack(list(terms.values()))
        # One copy from the device serves the check, the log and the progress bar.
        values = stacked.detach().cpu()
        self._overflows = 0 if values.sum().isfinite() else self._overflows + 1
        if self._overflows and may_overflow and self._overflows <= MOST_OVERFLOWS:
            # The loss scaler skips this update, but the norms have seen the batch.
            for buffer, before in zip(statistics, saved, strict=True):
                buffer.data.copy_(before)
            return stacked.sum()
        if self._overflows:
            broken = ", ".join(name for name, value in zip(terms, values, strict=True) if not value.isfinite())
            step = "Set trainer.precision=bf16-mixed or 32-true" if may_overflow else "Check those frames"
            raise UserError(
                f"The loss is not finite at step {self.global_step}, in its term {broken}, on frames "
                f"{', '.join(batch.frame_ids)}.\n{step}, or lower optimizer.lr."
            )
        self.log("train/loss", values.sum(), prog_bar=True, batch_size=len(batch))
        self.log_dict({f"train/loss/{n}": value for n, value in zip(terms, values, strict=True)}, batch_size=len(batch))
        return stacked.sum()

    def validation_step(self, scenes: Sequence[Scene], batch_idx: int) -> dict[str, Any]:
        return dict(zip((scene.frame_id for scene in scenes), self.predict_scenes(scenes), strict=True))

    def test_step(self, scenes: Sequence[Scene], batch_idx: int) -> dict[str, Any]:
        return self.validation_step(scenes, batch_idx)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.optimization.build(self.parameter_groups())

    def configure_callbacks(self) -> list[Callback]:
        is_training = self.trainer.state.fn == "fit"
        return [MovingAverage(self.optimization.average)] if is_training and self.optimization.average else []

    def on_fit_start(self) -> None:
        if (dataset := getattr(self.trainer.datamodule, "dataset", None)) is not None:  # type: ignore[attr-defined]
            self.columns = file_columns(dataset)

    def on_train_start(self) -> None:
        steps = self.trainer.estimated_stepping_batches
        self._total_steps = steps if steps > 0 else float("inf")
        for norm in self._norms():
            if norm.momentum is not None:
                norm.momentum = max(norm.momentum, min(0.5, NORM_MEMORY_SPANS / self._total_steps))

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        # The statistics of a small batch are noisy, and predictions never use them. So the run ends without them.
        if self.optimization.freeze_norms and self._progress() >= 1 - self.optimization.freeze_norms:
            for norm in self._norms():
                norm.eval()

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        # Lightning would copy a float to the device, and wait for it.
        self.log("train/lr", torch.tensor(self.optimization.apply(optimizer, self._progress())))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        for key in (self.CHECKPOINT_HYPER_PARAMS_KEY, self.CHECKPOINT_HYPER_PARAMS_NAME):
            checkpoint.pop(key, None)
        checkpoint.setdefault(CHECKPOINT_KEY, {}).update(
            format_version=FORMAT_VERSION,
            model={"_target_": public_name(type(self)), **to_builtins(self.recorded_settings())},
            data_spec=to_builtins(self.data),
            columns=to_builtins(self.columns),
        )

    def recorded_settings(self) -> dict[str, Any]:
        """Return the constructor's arguments but `data`, from which a checkpoint rebuilds the model."""
        accepted = inspect.signature(type(self)).parameters
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values())
        return {name: value for name, value in self.hparams.items() if takes_any or name in accepted}

    def _norms(self) -> list[_BatchNorm]:
        return [module for module in self.modules() if isinstance(module, _BatchNorm)]

    def _progress(self) -> float:
        """Return the share of the run that is done: of its steps, or of `max_time` where that ends it first."""
        progress = self.global_step / self._total_steps
        if (timer := find_callback(self.trainer, Timer)) and (left := timer.time_remaining()) is not None:
            spent = timer.time_elapsed()
            progress = self.trainer.strategy.broadcast(max(progress, spent / (spent + left)))
        return min(progress, 1.0)


def file_columns(dataset: object) -> Sequence[str] | None:
    """Return the names that a dataset gives to the columns of its point files, if it has such a setting."""
    columns = getattr(dataset, "columns", None)
    return columns if isinstance(columns, Sequence) and "x" in columns else None


def _is_dense(layers: Sequential) -> bool:
    return len(layers) > 1 and all(
        isinstance(layer, Linear | _ConvNd | _BatchNorm | ReLU | LeakyReLU) for layer in layers
    )

"""What every trained model can do."""

import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import torch
from torch import nn

from gafcnn.config import DatasetSettings, Frozen, NewFile, ReadSettings, Request, Settings, validated
from gafcnn.data.features import Features, Flag
from gafcnn.data.recording import Axis, Recording
from gafcnn.files import to_arrow
from gafcnn.io.read import read_table
from gafcnn.predictor.storage import save_tensors

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)
Source: TypeAlias = "Path | str | pd.DataFrame"
_PREDICTION_BYTES = 2**30


class Spec(Frozen):
    """Everything about a trained model except its weights."""

    settings: Settings
    axis: Axis
    features: Features
    training_digest: str

    def build(self) -> nn.Module:
        """The network, untrained."""
        raise NotImplementedError


def request(dataset: dict[str, Any], coverage: float | None) -> Request:
    return validated(Request, {"dataset": dataset, "coverage": coverage})


@dataclass(frozen=True)
class Prediction:
    columns: dict[str, Any]
    flags: np.ndarray

    def to_frame(self) -> "pd.DataFrame":
        return pa.table({name: to_arrow(values) for name, values in self.columns.items()}).to_pandas()


SpecType = TypeVar("SpecType", bound=Spec)
NetworkType = TypeVar("NetworkType", bound=nn.Module)


@dataclass(frozen=True, repr=False)
class Predictor(Generic[SpecType, NetworkType]):
    task: ClassVar[str]

    spec: SpecType
    network: NetworkType

    @property
    def settings(self) -> Settings:
        return self.spec.settings

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def __repr__(self) -> str:
        return f"<gafcnn {self.task} model '{self.settings.model.name}' of {', '.join(self.spec.features.columns)}>"

    def predict(self, data: Source, *, coverage: float | None = None, **dataset: Any) -> "pd.DataFrame":
        """The table that `gafcnn predict` writes. Other keywords say how to read `data`, such as `dayfirst=True`.

        For regression, a DataFrame's index carries over to the result.
        """
        asked = request(dataset, coverage)
        return self.prediction(self.open(data, asked.dataset), asked.coverage).to_frame()

    def prediction(self, recording: Recording, coverage: float | None = None) -> Prediction:
        raise NotImplementedError

    def open(self, source: Source, given: NewFile) -> Recording:
        dataset = self.dataset_for(given)
        table = read_table(source, dataset)
        for name in (*(given.time or ()), *filter(None, [given.group])):
            table.find(name)
        trained, recording = self.spec.axis, Recording.open(table, dataset, self.spec.axis)
        if trained.group and not recording.axis.group:
            log.warning(
                f"Note: {table.name} has no column '{trained.group}', so it is taken as one series. "
                "If it holds several, set dataset.group."
            )
        if trained.time and not recording.axis.time and given.time is None:
            log.warning(f"Note: {table.name} has no time column, so its rows are taken oldest first, one step apart.")
        return recording

    def dataset_for(self, given: NewFile) -> DatasetSettings:
        """The training file's layout is forgotten, since the next export may differ. Its missing markers are kept."""
        trained = self.settings.dataset
        layout = ReadSettings().model_dump() | given.model_dump(exclude_none=True)
        return trained.model_copy(update=layout | {"na_values": (*trained.na_values, *given.na_values)})

    def save(self, path: Path | str) -> None:
        details = {"task": self.task, "spec": self.spec.model_dump(mode="json")}
        save_tensors(Path(path), self.network.state_dict(), details)


def with_index_of(source: Source, frame: "pd.DataFrame") -> "pd.DataFrame":
    """`frame` with the index of a source that is a DataFrame, less any footer rows."""
    return frame if isinstance(source, str | os.PathLike) else frame.set_axis(source.index[: len(frame)])


def prediction_batch_size(settings: Settings, bytes_per_window: int) -> int:
    return max(min(settings.trainer.val_batch_size, _PREDICTION_BYTES // bytes_per_window), 1)


def flag_names(flags: np.ndarray) -> pa.Array:
    spellings = ["|".join(str(flag.name) for flag in Flag(value)) for value in range(2 ** len(Flag))]
    return to_arrow(spellings).take(to_arrow(flags))


def named_apart(columns: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A user's column may be called `flags` or `label`; a later one of the same name gets a trailing underscore."""
    named: dict[str, Any] = {}
    for name, values in columns:
        while name in named:
            name += "_"
        named[name] = values
    return named

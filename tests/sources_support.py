"""Reading several sources as training does, without training."""

from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from support import ROOT

from gafcnn.config import DatasetSettings, validated
from gafcnn.workflows.training_data import TrainingData

DEFAULTS = yaml.safe_load((ROOT / "conf/dataset/csv.yaml").read_text()) | {"n_timestamps": 16, "val_size": 0.25}


def settings(**keys):
    return validated(DatasetSettings, DEFAULTS | keys)


def opened(source, **keys):
    return TrainingData.open(settings(**keys), source)


def joined(source, **keys):
    """The columns that training would see, indexed by local time."""
    recording = opened(source, **keys).recording
    table, columns = recording.table, {}
    for name in [*filter(None, [recording.axis.group]), *table.columns]:
        if name not in recording.axis.time:
            columns[name] = table.text(name).to_pylist() if table.is_text(name) else table.numbers(name)
    return pd.DataFrame(columns, index=pd.to_datetime(recording.times.wall) if recording.is_clock else None)


def logger(rows, freq="min", start="2024-03-01", seed=0, columns=("raw", "rh")):
    rng = np.random.default_rng(seed)
    values = {name: rng.normal(size=rows).cumsum().round(2) for name in columns}
    return pd.DataFrame({"time": pd.date_range(start, periods=rows, freq=freq), **values})


def hourly_reference(sensor, **how):
    return (2 * sensor.set_index("time").raw.resample("h", **how).mean()).rename("ref").reset_index()


def save(frame, name, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    frame.to_csv(name, index=False, **options)
    return name


def assert_same(actual, expected):
    assert actual.index.tolist() == expected.index.tolist()
    np.testing.assert_allclose(actual.to_numpy(float), expected.to_numpy(float), atol=1e-9)

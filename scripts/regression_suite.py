"""Scores the models on seven public regression tasks beside their baselines, and prints the docs' tables."""

from dataclasses import dataclass
from statistics import geometric_mean, mean
from typing import Any

import numpy as np
import pandas as pd
from measuring import Figures, data_file, measure_all, print_table, suite_options, train

from gafcnn.config import ReadSettings
from gafcnn.data.cases import Examples
from gafcnn.data.features import Prepared
from gafcnn.data.lags import LagColumns
from gafcnn.io.read import read_table
from gafcnn.results.baselines import LAGS, boosting, predict_on_lags, ridge


@dataclass(frozen=True)
class Task:
    file: str
    features: tuple[str, ...]
    targets: tuple[str, ...]
    causal: bool = False
    horizon: int = 0

    def frame(self, rehearse: bool = False) -> pd.DataFrame:
        """The columns in file order. A rehearsal never reads the test rows: it ends where they begin."""
        table = read_table(data_file(self.file), ReadSettings(na_values=["-200"] if self.file == AIR else []))
        frame = pd.DataFrame({name: table.numbers(name) for name in (*self.features, *self.targets)})
        return frame[: int(0.8 * len(frame))] if rehearse else frame


AIR, SRU, ETT = "air_quality/AirQualityUCI.csv", "sru/SRU_data.txt", "ett/ETTh1.csv"
SENSORS = ("PT08.S1(CO)", "PT08.S2(NMHC)", "PT08.S3(NOx)", "PT08.S4(NO2)", "PT08.S5(O3)")
GASES = ("CO(GT)", "NOx(GT)", "NO2(GT)")
LOADS = ("HUFL", "HULL", "MUFL", "MULL", "LUFL", "LULL", "OT")
SUITE = {
    "air_quality": Task(AIR, (*SENSORS, "T", "RH", "AH"), GASES),
    "air_quality_sensors": Task(AIR, (*GASES, "T", "RH"), SENSORS),
    "sru": Task(SRU, tuple("12345"), tuple("67")),
    "pm25": Task("beijing_pm25/pollution.csv", ("DEWP", "TEMP", "PRES", "Iws", "Is", "Ir"), ("pm2.5",)),
    "turbine": Task(
        "gas_turbine/gt_2011.csv", ("AT", "AP", "AH", "AFDP", "GTEP", "TIT", "TAT", "TEY", "CDP"), ("CO", "NOX")
    ),
    "redd": Task("redd/redd_house1_4.csv", ("main",), ("microwave", "dish washer", "fridge")),
    "bike": Task(
        "bike_sharing/hour.csv",
        ("yr", "hr", "workingday", "weathersit", "temp", "hum", "windspeed"),
        ("casual", "registered"),
    ),
}
LIVE = {
    "sru, causal": Task(SRU, tuple("12345"), tuple("67"), causal=True),
    "air_quality, causal": Task(AIR, (*SENSORS, "T", "RH", "AH"), GASES, causal=True),
    "ETTh1 OT, 1 step ahead": Task(ETT, LOADS, ("OT",), causal=True, horizon=1),
    "ETTh1 OT, 24 steps ahead": Task(ETT, LOADS, ("OT",), causal=True, horizon=24),
}
TASKS = SUITE | LIVE
MODELS: dict[str, Any] = {
    "band": "band",
    "band, no fields": {"name": "band", "inputs": "series"},
    "densenet": "densenet",
    "original": "original",
}
BASELINES = ("ridge, lags", "boosting, row", "boosting, lags")
MICROWAVE_ON = 200  # watts


def scores(task: Task, frame: pd.DataFrame, predicted: np.ndarray) -> Figures:
    """`predicted` is (targets, test rows)."""
    split, targets = int(0.8 * len(frame)), frame[list(task.targets)].to_numpy().T
    truth = targets[:, split:]
    figures = {"nrmse": np.mean(np.nanmean((predicted - truth) ** 2, 1) ** 0.5 / np.nanstd(targets[:, :split], 1))}
    if task.targets[0] == "microwave":
        is_on, is_called = truth[0] > MICROWAVE_ON, predicted[0] > MICROWAVE_ON
        figures["f1"] = 2 * (is_on & is_called).sum() / (is_on.sum() + is_called.sum())
        figures["power"] = 1 - np.abs(predicted[0] - truth[0])[is_on].sum() / truth[0, is_on].sum()
    return {name: float(value) for name, value in figures.items()}


def baseline(task: Task, frame: pd.DataFrame, name: str) -> np.ndarray:
    split, features = int(0.8 * len(frame)), frame[list(task.features)]
    origins = np.arange(split, len(frame)) - task.horizon
    if name == "persistence":
        return frame[list(task.targets)].to_numpy().T[:, origins]
    filled = features.ffill().bfill() if task.causal else features.interpolate(limit_direction="both")
    prepared = Prepared(filled.to_numpy().T.copy(), np.array([0, len(frame)]), np.zeros(len(frame)))
    labels = frame[list(task.targets)].to_numpy().T[:, task.horizon : split]
    rows, count = np.arange(labels.shape[1]), len(task.features)
    columns = LagColumns.within_limit(count, count, () if name == "boosting, row" else LAGS, task.causal)
    make = ridge if name == "ridge, lags" else boosting
    return predict_on_lags(make, columns, Examples(prepared, rows, labels, rows, rows >= 0), prepared, origins, split)


def network(task: Task, frame: pd.DataFrame, **keys: Any) -> Figures:
    columns = {"features": task.features, "targets": task.targets, "time": []}
    run, seconds = train(frame, **columns, causal=task.causal, horizon=task.horizon, baselines=False, **keys)
    origins = slice(int(0.8 * len(frame)) - task.horizon, len(frame) - task.horizon)
    predicted = run.model.predict(frame)[list(task.targets)].to_numpy().T[:, origins]
    return scores(task, frame, predicted) | {"coverage": run.metrics["test"]["coverage"], "seconds": seconds}


def measure(name: str, method: str, seed: int, rehearse: bool) -> Figures:
    task = TASKS[name]
    frame = task.frame(rehearse)
    if method in MODELS:
        return network(task, frame, model=MODELS[method], seed=seed)
    return scores(task, frame, baseline(task, frame, method))


def main() -> None:
    parser = suite_options(__doc__, MODELS)
    parser.add_argument("--rehearse", action="store_true", help="leave the test rows out: use this to choose settings")
    options = parser.parse_args()
    models, live = options.variants, ["band"] if "band" in options.variants else []
    methods = {name: [*BASELINES, *models] for name in SUITE}
    methods |= {name: [*["persistence"] * bool(task.horizon), *BASELINES, *live] for name, task in LIVE.items()}
    cases = [
        (name, method, seed, options.rehearse)
        for name in TASKS
        for method in methods[name]
        for seed in range(options.seeds if method in MODELS else 1)
    ]
    results = measure_all(measure, cases, options.jobs, options.record)

    def figure(name: str, method: str, key: str = "nrmse") -> float:
        return mean(results[case][key] for case in cases if case[:2] == (name, method))

    ratios = {it: [figure(name, it) / min(figure(name, b) for b in BASELINES) for name in SUITE] for it in models}
    blank = [""] * len(BASELINES)
    rows = [[name, *(figure(name, method) for method in methods[name])] for name in SUITE]
    rows += [
        ["**suite score**", *blank, *(f"**{geometric_mean(ratios[it]):.3f}**" for it in models)],
        ["worst ratio", *blank, *(max(ratios[it]) for it in models)],
        [
            "90% interval's coverage",
            *blank,
            *(f"{mean(figure(n, it, 'coverage') for n in SUITE):.0%}" for it in models),
        ],
        [
            "longest run, one thread",
            *blank,
            *(f"{max(figure(n, it, 'seconds') for n in SUITE):.0f} s" for it in models),
        ],
    ]
    print_table("Test nRMSE", ["task", *BASELINES, *models], rows)
    sparse = [[it, figure("redd", it, "f1"), f"{figure('redd', it, 'power'):.0%}"] for it in methods["redd"]]
    print_table("redd's microwave", ["method", "F1", "power recovered"], sparse)
    columns = ["persistence", *BASELINES, *live]
    rows = [[name, *(figure(name, it) if it in methods[name] else "" for it in columns)] for name in LIVE]
    print_table("Test nRMSE from past rows only", ["task", *columns], rows)


if __name__ == "__main__":
    main()

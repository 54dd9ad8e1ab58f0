"""A simulated array of low-cost gas sensors, so that a first run needs no download."""

from pathlib import Path
from typing import Any

import numpy as np

from gafcnn.files import to_arrow, write_csv
from gafcnn.io.table import Table

HOURS = 4032  # 24 weeks


def demo_table() -> Table:
    columns = _demo_columns()
    return Table("The demo (simulated)", list(columns), [to_arrow(values) for values in columns.values()])


def write_demo(path: Path) -> None:
    write_csv(path, _demo_columns())


def _demo_columns() -> dict[str, Any]:
    """The same hourly table every time: four slow, cross-sensitive sensors, the weather and two gases."""
    rng = np.random.default_rng(0)
    hours = np.arange(HOURS)
    hour_of_day = hours % 24

    def wander(memory: float) -> np.ndarray:
        series = _lag(rng.standard_normal(HOURS + 500), memory)[500:]
        return (series - series.mean()) / series.std()

    def noisy(signal: np.ndarray, share: float) -> np.ndarray:
        return signal * (1 + share * rng.standard_normal(HOURS))

    rush = np.exp(-(((hour_of_day - 8) / 1.8) ** 2)) + 0.9 * np.exp(-(((hour_of_day - 18) / 2.4) ** 2))
    traffic = 0.45 + rush * np.where(hours // 24 % 7 < 5, 1.0, 0.45)
    stagnation = wander(14)
    daylight = np.sin(2 * np.pi * (hour_of_day - 9) / 24)
    temperature = 15 + 5 * daylight + 3 * wander(30)
    humidity = np.clip(60 - 1.6 * (temperature - 15) + 8 * wander(20), 10, 100)
    co = 1.9 * traffic * np.exp(0.3 * stagnation + 0.2 * wander(2))
    no2 = 55 * traffic**0.6 * np.exp(0.18 * stagnation + 0.22 * wander(3))
    ozone = 45 * np.exp(0.4 * daylight + 0.2 * wander(6))  # unmeasured, but two sensors react to it

    warmth, damp = temperature - 15, humidity - 60
    columns = {
        "sensor_a": noisy(600 + _lag(330 * co**0.75 + 0.8 * no2, 1.5) * (1 + 0.012 * warmth), 0.012).round(1),
        "sensor_b": noisy(350 + _lag(11 * no2**0.85 + 1.6 * ozone, 2.0) + 1.8 * damp, 0.012).round(1),
        "sensor_c": noisy(1700 / _lag(1 + 0.2 * co + 0.006 * no2, 1.0) + 5 * warmth, 0.012).round(1),
        "sensor_d": noisy(500 + _lag(7 * ozone + 1.5 * no2 + 30 * co, 3.0) - 1.2 * damp, 0.012).round(1),
        "temperature": temperature.round(1),
        "humidity": humidity.round(1),
        "simulated_co": noisy(co, 0.03).round(2),
        "simulated_no2": noisy(no2, 0.03).round(1),
    }
    for values in columns.values():
        values[_outages(rng, count=8, longest=6)] = np.nan
    logged = ~_outages(rng, count=5, longest=4)
    time = np.datetime64("2024-01-01T00:00:00") + hours * np.timedelta64(1, "h")
    stamps = [str(instant).replace("T", " ") for instant in time[logged]]
    return {"time": stamps} | {name: values[logged] for name, values in columns.items()}


def _lag(signal: np.ndarray, hours: float) -> np.ndarray:
    """A first-order response with this time constant."""
    kernel = np.exp(-np.arange(int(8 * hours)) / hours)
    return np.convolve(np.pad(signal, (len(kernel) - 1, 0), mode="edge"), kernel / kernel.sum(), mode="valid")


def _outages(rng: np.random.Generator, count: int, longest: int) -> np.ndarray:
    out = np.zeros(HOURS, bool)
    for start in rng.integers(24, HOURS - 24, count):
        out[start : start + rng.integers(1, longest + 1)] = True
    return out

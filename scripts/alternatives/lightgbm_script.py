"""Boosting on the suite's lags with pandas: `fit TRAINING.csv`, then `predict INPUT.csv OUTPUT.csv`."""

import sys

import lightgbm
import pandas as pd

LAGS = [-20, -16, -12, -8, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 8, 12, 16, 20]
TARGETS = ["y1", "y2", "y3"]

frame = pd.read_csv(sys.argv[2])
features = frame.filter(regex="^x").interpolate(limit_direction="both")
lagged = pd.concat([features.shift(lag) for lag in LAGS], axis=1).to_numpy()
if sys.argv[1] == "fit":
    for name in TARGETS:
        lightgbm.train({"verbose": -1}, lightgbm.Dataset(lagged, frame[name])).save_model(f"{name}.txt")
else:
    predicted = {name: lightgbm.Booster(model_file=f"{name}.txt").predict(lagged) for name in TARGETS}
    frame[["time"]].assign(**predicted).to_csv(sys.argv[3], index=False)

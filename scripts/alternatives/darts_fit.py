"""Fits darts' LightGBMModel on the suite's lags of air_quality_sensors, and prints its test nRMSE."""

import sys

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.models import LightGBMModel

LAGS = [-20, -16, -12, -8, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 8, 12, 16, 20]

frame = pd.read_csv(sys.argv[1], sep=";", decimal=",").dropna(subset="Date").replace(-200, np.nan)
features = frame[["CO(GT)", "NOx(GT)", "NO2(GT)", "T", "RH"]].interpolate(limit_direction="both")
targets, split = frame.filter(like="PT08").to_numpy(), int(0.8 * len(frame))
covariates = TimeSeries.from_values(np.pad(features.to_numpy(), ((0, max(LAGS)), (0, 0)), "edge"))
# darts takes no missing labels, so rows without one get a weight of zero.
filled = TimeSeries.from_values(pd.DataFrame(targets[:split]).interpolate().to_numpy())
weights = TimeSeries.from_values(np.isfinite(targets[:split]).astype(float))
model = LightGBMModel(lags_future_covariates=LAGS, verbose=-1)
model.fit(filled, future_covariates=covariates, sample_weight=weights)
whole = TimeSeries.from_values(np.nan_to_num(targets))
predicted = model.historical_forecasts(whole, future_covariates=covariates, start=split, retrain=False).values()
print(np.mean(np.nanmean((predicted - targets[split:]) ** 2, 0) ** 0.5 / np.nanstd(targets[:split], 0)))

"""Ranking runs by their validation score."""

import json
import logging
import statistics
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gafcnn.compose import GROUPS, compose
from gafcnn.errors import GafcnnError
from gafcnn.files import atomic_write, write_csv
from gafcnn.results.tables import as_text, number
from gafcnn.workflows.folders import CONFIG_FILE, METRICS_FILE, PathLike, console, output_folder, read_settings

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)
ERROR_FILE = "error.txt"
_WITHOUT_EFFECT = ("seed", "baselines", "report", "coverage", "trainer.device")
_PLOTTED = 40


@dataclass(frozen=True)
class _Scored:
    folder: Path
    settings: dict[str, str]
    data: str
    is_classification: bool
    validation: float
    test: float | None


def compare(*runs: PathLike, output: PathLike | None = None, verbose: bool = True) -> "pd.DataFrame":
    """Ranks runs, and the runs under sweep folders, as `gafcnn compare` does. Returns the table."""
    import pandas as pd

    with console(verbose):
        return pd.DataFrame(write_comparison(runs, output))


def write_comparison(paths: tuple[PathLike, ...], output: PathLike | None) -> dict[str, Any]:
    runs = _finished_runs(paths)
    if len({run.is_classification for run in runs}) > 1:
        raise GafcnnError("These runs mix regression and classification, whose scores cannot be ranked together.")
    score_name = "error" if runs[0].is_classification else "nRMSE"
    if _variety([run.settings | {"data": run.data} for run in runs]) > _variety([run.settings for run in runs]):
        runs = [replace(run, settings=run.settings | {"data": run.data}) for run in runs]
    keys = _telling_keys([run.settings for run in runs])
    alike: dict[tuple[str, ...], list[_Scored]] = {}
    for run in sorted(runs, key=lambda run: run.validation):
        alike.setdefault(tuple(run.settings.values()), []).append(run)
    ranked = sorted(alike.values(), key=lambda seeds: statistics.mean(run.validation for run in seeds))

    table: dict[str, Any] = {"rank": np.arange(1, len(ranked) + 1)}
    table |= {key.removesuffix(".name"): [seeds[0].settings.get(key, "") for seeds in ranked] for key in keys}
    table["runs"] = np.array([len(seeds) for seeds in ranked])
    for subset in ("validation", "test"):
        scores = [np.array([getattr(run, subset) for run in seeds], float) for seeds in ranked]
        table[f"{subset}_mean"] = np.array([it.mean() for it in scores])
        table[f"{subset}_std"] = np.array([it.std(ddof=1) if len(it) > 1 else np.nan for it in scores])
    table["best_run"] = [str(seeds[0].folder) for seeds in ranked]

    cells = [column if isinstance(column, list) else list(map(number, column.tolist())) for column in table.values()]
    log.info(f"\nRanked by validation {score_name}; lower is better.")
    log.info(as_text([list(table), *map(list, zip(*cells, strict=True))]))
    with output_folder("compare", output) as folder:
        write_csv(folder / "comparison.csv", table)
        labels = [
            ", ".join(f"{key.removesuffix('.name')}={seeds[0].settings.get(key, '')}" for key in keys)
            for seeds in ranked
        ]
        _plot(folder / "comparison.png", labels, table, score_name)
    log.info(f"\nSaved to {folder}")
    return table


def _finished_runs(paths: tuple[PathLike, ...]) -> list[_Scored]:
    folders: dict[Path, Path] = {}
    for path in (Path(it).expanduser() for it in paths):
        if not path.exists():
            raise GafcnnError(f"There is no run or sweep at {path}.")
        root = path.parent if path.is_file() else path
        found = [
            file.parent
            for name in (CONFIG_FILE, ERROR_FILE)
            for depth in range(3)
            for file in root.glob("*/" * depth + name)
        ]
        folders |= {folder.resolve(): folder for folder in sorted(found)}
    runs = []
    for folder in folders.values():
        try:
            metrics = json.loads((folder / METRICS_FILE).read_bytes())
            validation, test, data = float(metrics["validation"]["score"]), metrics["test"], metrics["data"]
        except (OSError, ValueError, KeyError, TypeError):
            log.info(
                f"Left out {folder}: {'it failed' if (folder / ERROR_FILE).exists() else 'it has no validation score'}."
            )
            continue
        settings = read_settings(folder / CONFIG_FILE)
        is_classification = settings.dataset.is_classification
        test = test and (1 - test["accuracy"] if is_classification else test["nrmse"])
        runs.append(_Scored(folder, _flat(settings.model_dump(mode="json")), data, is_classification, validation, test))
    if not runs:
        raise GafcnnError(f"There is no finished run in {', '.join(map(str, paths)) or 'an empty list of folders'}.")
    return runs


def _flat(tree: dict[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{key}.")
        elif prefix + key not in _WITHOUT_EFFECT:
            text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
            flat[prefix + key] = value if isinstance(value, str) else text
    return flat


def _telling_keys(settings: list[dict[str, str]]) -> list[str]:
    """The keys that differ between runs, without those that merely follow from the choice of a group."""
    keys = dict.fromkeys(key for run in settings for key in run)  # models differ in which keys they have
    differing = [key for key in keys if len({run.get(key) for run in settings}) > 1]
    choices = [key for key in differing if key.endswith(".name")]
    defaults = [_defaults(*(f"{group}={run[f'{group}.name']}" for group in GROUPS)) for run in settings]
    changed = {key for run, usual in zip(settings, defaults, strict=True) for key in run if run[key] != usual.get(key)}
    return choices + [key for key in differing if key in changed and key not in choices]


@cache
def _defaults(*choices: str) -> dict[str, str]:
    try:
        return _flat(compose(choices).model_dump(mode="json"))
    except GafcnnError:  # a choice from a user's own --config-dir
        return {}


def _variety(settings: list[dict[str, str]]) -> int:
    return len({tuple(run.values()) for run in settings})


def _plot(path: Path, labels: list[str], table: dict[str, Any], score_name: str) -> None:
    from gafcnn.results import figures

    means, deviations = (np.nan_to_num(table[f"validation_{it}"][:_PLOTTED]).tolist() for it in ("mean", "std"))
    with figures.style(), atomic_write(path) as temporary:
        temporary.write_bytes(figures.as_png(figures.ranking(labels[:_PLOTTED], means, deviations, score_name)))

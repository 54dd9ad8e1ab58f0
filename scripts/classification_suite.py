"""Scores the classifiers on public UCR and UEA data sets, and prints the docs' tables."""

from statistics import mean
from typing import Any

from measuring import Figures, data_file, measure_all, print_table, suite_options, train

from gafcnn.fields.encodings import ENCODINGS

SUITE = [
    "GunPoint",
    "ECG200",
    "CBF",
    "Adiac",
    "FaceFour",
    "Lightning2",
    "SwedishLeaf",
    "Trace",
    "OliveOil",
    "FiftyWords",
]
MULTIVARIATE = ["BasicMotions", "JapaneseVowels"]
MODELS = ["densenet", "band"]
VARIANTS: dict[str, dict[str, Any]] = {name: {"model": name} for name in MODELS} | {
    name: {"model": {"name": "band", "inputs": "fields"}, "transform": name} for name in ENCODINGS
}


def measure(name: str, variant: str, seed: int) -> Figures:
    run, seconds = train(None, dataset="ucr", path=str(data_file(f"ucr/{name}")), seed=seed, **VARIANTS[variant])
    neighbour = run.metrics["baselines"]["nearest neighbour"]
    return {"error": 1 - run.metrics["test"]["accuracy"], "neighbour": 1 - neighbour["accuracy"], "seconds": seconds}


def main() -> None:
    parser = suite_options(__doc__, VARIANTS)
    options = parser.parse_args()
    models = [it for it in options.variants if it in MODELS]
    encodings = [it for it in options.variants if it in ENCODINGS]
    cases = [(name, it, seed) for name in SUITE + MULTIVARIATE for it in models for seed in range(options.seeds)]
    cases += [(name, it, seed) for name in SUITE for it in encodings for seed in range(options.seeds)]
    results = measure_all(measure, cases, options.jobs, options.record)

    def figures(names: list[str], variant: str, key: str) -> list[float]:
        return [results[case][key] for case in cases if case[0] in names and case[1] == variant]

    def table(columns: list[tuple[str, str]], others: list[str]) -> list[list[Any]]:
        sets = {name: [name] for name in SUITE} | {"**mean**": SUITE} | {name: [name] for name in others}
        return [[title, *(mean(figures(names, *it)) for it in columns)] for title, names in sets.items()]

    if models:
        rows = table([(models[0], "neighbour"), *((it, "error") for it in models)], MULTIVARIATE)
        rows.append(["longest run, one thread", "", *(f"{max(figures(SUITE, it, 'seconds')):.0f} s" for it in models)])
        print_table("Test error", ["set", "nearest neighbour", *models], rows)
    if encodings:
        rows = table([(it, "error") for it in encodings], [])
        print_table("Test error of model=band model.inputs=fields", ["set", *encodings], rows)


if __name__ == "__main__":
    main()

"""Scores as tables, and the verdict in words."""

from typing import Any

from gafcnn.results.outcomes import NETWORK, Outcome, RegressionOutcome

Rows = list[list[str]]  # the first is the header


def number(value: Any) -> str:
    if value is None or value != value:
        return "-"
    return f"{value:,.0f}" if isinstance(value, int) or 1000 <= abs(value) < 1e9 else f"{value:#.3g}".rstrip(".")


def as_text(rows: Rows) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def score_rows(outcome: Outcome) -> Rows:
    """The model's own scores: one row for each target or class."""
    scores = outcome.scores
    if not isinstance(outcome, RegressionOutcome):
        counts = [
            (name, sum(row), row[code])
            for code, (name, row) in enumerate(zip(scores["classes"], scores["confusion"], strict=True))
        ]
        return [["class", "series", "recall"], *([name, number(n), number(hits / n)] for name, n, hits in counts if n)]
    headings = {"rows": "rows", "rmse": "RMSE", "mae": "MAE", "r2": "R²", "bias": "bias", "nrmse": "nRMSE"}
    headings["coverage"] = f"inside {outcome.coverage:.0%} interval"
    rows = [[name, *(number(target.get(key)) for key in headings)] for name, target in scores["targets"].items()]
    return [["target", *headings.values()], *rows]


def comparison_rows(outcome: Outcome) -> Rows:
    """The network beside the baselines."""
    comparison = outcome.comparison or {NETWORK: outcome.scores}
    if not isinstance(outcome, RegressionOutcome):
        headings = {"accuracy": "accuracy", "balanced_accuracy": "balanced accuracy", "macro_f1": "macro-F1"}
        rows = [[name, *(number(scores[key]) for key in headings)] for name, scores in comparison.items()]
        return [["model", *headings.values()], *rows]
    targets = list(outcome.scores["targets"])
    rows = [[name, *(number(it["targets"][name]["nrmse"]) for it in comparison.values())] for name in targets]
    overall = [["all targets", *(number(it["nrmse"]) for it in comparison.values())]] if len(targets) > 1 else []
    return [["nRMSE", *comparison], *rows, *overall]


def verdict(outcome: Outcome) -> str:
    is_regression = isinstance(outcome, RegressionOutcome)
    key, measure = ("nrmse", "nRMSE") if is_regression else ("accuracy", "accuracy")
    opening = f"{outcome.subset.capitalize()} {measure} is {number(outcome.scores[key])}."
    scores = {name: it[key] for name, it in outcome.comparison.items() if it[key] is not None}
    if NETWORK not in scores or len(scores) < 2:
        return opening
    ours = scores.pop(NETWORK)
    rival = (min if is_regression else max)(scores, key=scores.__getitem__)
    figures = f"{number(ours)} against {number(scores[rival])}"
    lead = scores[rival] - ours if is_regression else ours - scores[rival]
    if lead < 0:
        figures = f"{number(scores[rival])} against {number(ours)}"
        return f"{opening} A baseline wins: {rival} does better than the network ({figures})."
    if lead <= (0.02 * scores[rival] if is_regression else 0):
        return f"{opening} The network is about level with the best baseline, {rival} ({figures})."
    return f"{opening} The network beats the best baseline, {rival} ({figures})."

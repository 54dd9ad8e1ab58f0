"""What scoring a model found. Each kind of outcome lays out its own tables and figures."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from gafcnn.results.tables import Rows, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OURS = "gafcnn"
_MUCH_WORSE = 1.5


class Section(NamedTuple):
    name: str  # of its file
    title: str
    caption: str
    figure: "Figure"


@dataclass(kw_only=True)
class Outcome:
    measure: ClassVar[tuple[str, str]]  # the key and name of the score that decides the verdict
    sign: ClassVar[int]  # 1 if a higher one is better
    margin: ClassVar[float]  # a lead within this share is none
    loss_name: ClassVar[str]
    part_name: ClassVar[str]  # what `details` has a row for
    about_measure: ClassVar[str] = ""

    subset: str  # "test", or "validation" where a run has no test rows
    scores: dict[str, Any]
    columns: dict[str, Any] = field(default_factory=dict)  # of predictions_test.csv
    comparison: dict[str, dict[str, Any]] = field(default_factory=dict)  # our scores and each baseline's
    images: dict[str, np.ndarray] = field(default_factory=dict)  # fields to show, by caption
    about_images: str = ""
    notes: list[str] = field(default_factory=list)

    def details(self) -> Rows:
        raise NotImplementedError

    def beside_baselines(self) -> Rows:
        raise NotImplementedError

    def printed(self) -> list[Rows]:
        return [self.beside_baselines()]

    def sections(self) -> Iterator[Section]:
        raise NotImplementedError

    def verdict(self) -> str:
        key, name = self.measure
        opening = f"{self.subset.capitalize()} {name} is {number(self.scores[key])}."
        if (unseen := self.scores.get("unseen_rows")) is not None:
            others = f"On the others, {name} is {number(unseen[key])}." if unseen else "It has no others to score."
            opening = f"This file includes the training rows, which flatter every score here. {others} {opening}"
        scores = {model: it[key] for model, it in self.comparison.items() if it[key] is not None}
        if OURS not in scores or len(scores) < 2:
            return opening
        ours = scores.pop(OURS)
        rival, theirs = max(scores.items(), key=lambda item: self.sign * item[1])
        lead, figures = self.sign * (ours - theirs), f"{number(ours)} against {number(theirs)}"
        if lead < 0:
            figures = f"{number(theirs)} against {number(ours)}"
            return f"{opening} A baseline wins: {rival} does better than the network ({figures})."
        if lead <= self.margin * theirs:
            return f"{opening} The network is about level with the best baseline, {rival} ({figures})."
        return f"{opening} The network beats the best baseline, {rival} ({figures})."


@dataclass(kw_only=True)
class ClassOutcome(Outcome):
    measure, sign, margin, loss_name, part_name = ("accuracy", "accuracy"), 1, 0.0, "log loss", "class"

    def details(self) -> Rows:
        counts = np.array(self.scores["confusion"])
        classes = zip(self.scores["classes"], counts.sum(1).tolist(), counts.diagonal().tolist(), strict=True)
        return [["class", "series", "recall"], *([name, number(n), number(hits / n)] for name, n, hits in classes if n)]

    def beside_baselines(self) -> Rows:
        headings = {"accuracy": "accuracy", "balanced_accuracy": "balanced accuracy", "macro_f1": "macro-F1"}
        comparison = self.comparison or {OURS: self.scores}
        rows = [[name, *(number(scores[key]) for key in headings)] for name, scores in comparison.items()]
        return [["model", *headings.values()], *rows]

    def sections(self) -> Iterator[Section]:
        from gafcnn.results import figures  # matplotlib is slow to import

        caption = "Counts of series, shaded by their share of the true class."
        yield Section("confusion", "Confusion matrix", caption, figures.confusion(self))


@dataclass(kw_only=True)
class NumberOutcome(Outcome):
    """The arrays are (targets, cases), in the order of `axis`: times, or the cases' numbers."""

    measure, sign, margin, loss_name, part_name = ("nrmse", "nRMSE"), -1, 0.02, "nRMSE", "target"
    about_measure = "nRMSE is the RMSE over the target's standard deviation in the training rows. Lower is better."

    axis: np.ndarray
    axis_name: str
    truth: np.ndarray
    predicted: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    coverage: float
    importance: dict[str, float] = field(default_factory=dict)

    def details(self) -> Rows:
        headings = {"rows": "rows", "rmse": "RMSE", "mae": "MAE", "r2": "R²", "bias": "bias", "nrmse": "nRMSE"}
        headings["coverage"] = f"inside {self.coverage:.0%} interval"
        rows = [[name, *(number(it.get(key)) for key in headings)] for name, it in self.scores["targets"].items()]
        rows = [["target", *headings.values()], *rows]
        if cut := self.scores.get("no_later_rows"):
            column = ["RMSE with no later rows", *(number(it["rmse"]) for it in cut["targets"].values())]
            rows = [[*row, cell] for row, cell in zip(rows, column, strict=True)]
        return rows

    def verdict(self) -> str:
        sentences = [super().verdict()]
        cut, faulty = self.scores.get("no_later_rows"), self.scores.get("faulty_inputs")
        if cut and cut["nrmse"] and cut["nrmse"] > _MUCH_WORSE * cut["nrmse_with_later_rows"]:
            sentences.insert(
                0,
                f"This model leans on later rows: without them, as at the end of every file, nRMSE is "
                f"{number(cut['nrmse'])} instead of {number(cut['nrmse_with_later_rows'])}. "
                "If you need the latest rows, train with dataset.causal=true.",
            )
        if faulty:
            sentences.append(
                f"{faulty['rows']:,} rows with a dead, stuck or wild input are counted apart: {faulty['blank']:,} are "
                "blank" + (f", and the others have nRMSE {number(faulty['nrmse'])}." if faulty["nrmse"] else ".")
            )
        return " ".join(sentences)

    def beside_baselines(self) -> Rows:
        comparison, targets = self.comparison or {OURS: self.scores}, list(self.scores["targets"])
        rows = [[name, *(number(it["targets"][name]["nrmse"]) for it in comparison.values())] for name in targets]
        overall = [["all targets", *(number(it["nrmse"]) for it in comparison.values())]] if len(targets) > 1 else []
        return [["nRMSE", *comparison], *rows, *overall]

    def printed(self) -> list[Rows]:
        return [self.details(), self.beside_baselines()] if self.comparison else [self.details()]

    def sections(self) -> Iterator[Section]:
        from gafcnn.results import figures

        caption = f"The {self.subset} rows, in real units."
        if len(self.truth) > figures.MOST_TARGETS:
            caption += f" The figures show the first {figures.MOST_TARGETS} targets."
        yield Section("predictions", "Truth and prediction", caption, figures.predictions(self))
        caption = "A perfect model lies on the dashed line. A slope under 1 means that extremes are understated."
        yield Section("scatter", "Prediction against truth", caption, figures.scatter(self))
        caption = "A bias that moves away from zero is drift: the model needs newer training data."
        yield Section("drift", "Error over time", caption, figures.drift(self))
        if self.importance:
            caption = (
                "How much worse the last scored rows get when one feature is shifted out of step with the others. "
                "Features that carry the same information can each look unimportant."
            )
            yield Section("importance", "Which features matter", caption, figures.importance(self))

"""report.html: one self-contained page. Its figures are also saved as PNG files."""

import base64
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from gafcnn.config import Settings
from gafcnn.fields import Encoding
from gafcnn.files import atomic_write
from gafcnn.results import figures
from gafcnn.results.outcomes import Outcome, RegressionOutcome
from gafcnn.results.tables import comparison_rows, score_rows, verdict
from gafcnn.training.state import Epoch


def write_report(folder: Path, settings: Settings, outcome: Outcome, history: list[Epoch], summary: str) -> None:
    sections = []
    with figures.style():
        for name, title, caption, figure in _figures(settings, outcome, history):
            png = figures.as_png(figure)
            with atomic_write(folder / "figures" / f"{name}.png") as temporary:
                temporary.write_bytes(png)
            sections.append({"title": title, "caption": caption, "png": base64.b64encode(png).decode()})
    template = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True).render(
        name=folder.resolve().name,
        subset=outcome.subset,
        verdict=verdict(outcome),
        notes=outcome.notes,
        comparison=comparison_rows(outcome),
        scores=score_rows(outcome),
        is_regression=isinstance(outcome, RegressionOutcome),
        sections=sections,
        summary=summary,
        settings=settings.model_dump_json(indent=2),
    )
    with atomic_write(folder / "report.html") as temporary:
        temporary.write_text(page, encoding="utf-8")


def _figures(settings: Settings, outcome: Outcome, history: list[Epoch]) -> Iterator[tuple[str, str, str, Figure]]:
    """Each figure's file name, title and caption."""
    channels = Encoding.of_inputs(settings.transform).channels
    if isinstance(outcome, RegressionOutcome):
        caption = f"The {outcome.subset} rows, in real units."
        if len(outcome.truth) > figures.MOST_TARGETS:
            caption += f" The figures show the first {figures.MOST_TARGETS} targets."
        yield "predictions", "Truth and prediction", caption, figures.predictions(outcome)
        caption = "A perfect model lies on the dashed line. A slope under 1 means that extremes are understated."
        yield "scatter", "Prediction against truth", caption, figures.scatter(outcome)
        caption = "A bias that moves away from zero is drift: the model needs newer training data."
        yield "drift", "Error over time", caption, figures.drift(outcome)
        if outcome.importance:
            caption = (
                "How much worse the last scored rows get when one feature is shifted out of step with the others. "
                "Features that carry the same information can each look unimportant."
            )
            yield "importance", "Which features matter", caption, figures.importance(outcome)
        about_fields = "One window's input fields, and each target's true and predicted field. Blank rows are missing."
        if settings.model.form == "band":
            about_fields += " The band network predicts the diagonal; the rest of its field is drawn from that."
    else:
        yield (
            "confusion",
            "Confusion matrix",
            "Counts of series, shaded by their share of the true class.",
            figures.confusion(outcome),
        )
        about_fields = "Each class's mean field, for the first feature."
    if outcome.images:
        yield "fields", "Fields", about_fields, figures.fields(outcome, channels)
    if history:
        score_name = "nRMSE" if isinstance(outcome, RegressionOutcome) else "log loss"
        curves = figures.learning([it.train_loss for it in history], [it.validation for it in history], score_name)
        yield "learning", "Learning curves", "Each member is validated on rows that it does not train on.", curves

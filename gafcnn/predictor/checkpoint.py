"""Opening a saved model."""

from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from gafcnn.predictor import format_1
from gafcnn.predictor.model import Backend, Predictor, Record, Spec
from gafcnn.predictor.storage import Arrays, Migration, damaged, load_arrays

MIGRATIONS: dict[int, Migration] = {1: format_1.migrate_model}


def load_checkpoint(path: Path, restore: Callable[[Spec, Arrays], Backend]) -> Predictor:
    arrays, details = load_arrays(path, MIGRATIONS)
    try:
        spec, record = Spec.model_validate(details["spec"]), Record.model_validate(details["record"])
        return Predictor(spec, restore(spec, arrays), record)
    except (KeyError, TypeError, ValidationError) as error:
        raise damaged(path, "its settings are invalid or past the limits") from error
    except ValueError as error:
        raise damaged(path, str(error)) from error

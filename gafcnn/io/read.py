"""One file's table: text in any usual dialect, workbooks, Parquet and DataFrames."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from gafcnn.config import ReadSettings
from gafcnn.errors import GafcnnError
from gafcnn.files import to_arrow
from gafcnn.io.cells import Cells
from gafcnn.io.content import check_file, decompress, read_bytes, reading
from gafcnn.io.delimited import HEAD_LINES, read_delimited
from gafcnn.io.layout import check_width
from gafcnn.io.table import Table
from gafcnn.io.workbook import is_workbook, read_workbook

if TYPE_CHECKING:
    import pandas as pd

MAX_PARQUET_CELLS = 500_000_000


def read_table(
    source: "Path | str | pd.DataFrame",
    settings: ReadSettings = ReadSettings(),  # noqa: B008
    head_lines: int = HEAD_LINES,
) -> Table:
    """Read a DataFrame, or a file in the format that its content shows, whatever its extension."""
    if isinstance(source, str | os.PathLike):
        table = _read_file(Path(source).expanduser(), settings, head_lines)
    else:
        table = _read_frame(source, settings)
    table.settings = settings
    return table


def _read_file(path: Path, settings: ReadSettings, head_lines: int) -> Table:
    with reading(path):
        check_file(path)
        if read_bytes(path, 5) == b"PAR1\x15" or path.suffix.lower() == ".parquet":
            return _read_parquet(path, settings)
        if is_workbook(path):
            return read_workbook(path, settings)
        return read_delimited(decompress(path), str(path), settings, head_lines=head_lines)


def _read_parquet(path: Path, settings: ReadSettings) -> Table:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        check_width(file.metadata.num_columns, str(path))
        if (cells := file.metadata.num_rows * file.metadata.num_columns) > MAX_PARQUET_CELLS:
            raise GafcnnError(f"{path} has {cells:,} cells; the limit is {MAX_PARQUET_CELLS:,}.")
        content = file.read()
    if b'"numpy_type": "period[' in (content.schema.metadata or {}).get(b"pandas", b""):  # stored as plain counts
        return _read_frame(content.to_pandas(), settings, str(path))
    return _typed_table(str(path), content.column_names, content.columns, settings)


def _read_frame(frame: "pd.DataFrame", settings: ReadSettings, title: str = "The DataFrame") -> Table:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise GafcnnError(f"Expected a path or a pandas DataFrame, not {type(frame).__name__}.")
    check_width(frame.shape[1], title)
    columns: list[tuple[str, Any]] = []
    for level, name in enumerate(frame.index.names):
        index = frame.index.get_level_values(level)
        if name is None and isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
            columns.append((f"__index_level_{level}__", index))
        elif name is not None and name not in frame.columns:
            columns.append((str(name), index))
    columns += [(" ".join(map(str, name)) if isinstance(name, tuple) else str(name), it) for name, it in frame.items()]
    cells = [_frame_cells(values) for _, values in columns]
    return _typed_table(title, [name for name, _ in columns], cells, settings)


def _frame_cells(values: Any) -> Cells:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iufb":
        return to_arrow(values.to_numpy())
    if isinstance(values.dtype, np.dtype) and not values.dtype.isnative:
        values = values.to_numpy().astype(values.dtype.newbyteorder("="))
    if values.dtype.name == "category":
        codes = values.array.codes
        return _frame_cells(values.array.categories).take(pa.array(codes, mask=codes < 0))
    if values.dtype.name.startswith("interval"):  # as pd.cut makes them
        return pa.array([str(value) for value in values], pa.string(), mask=values.array.isna())
    if values.dtype.name.startswith("period"):
        return pa.array(values.array.to_timestamp())
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # mixed objects are judged as text, like the cells of a file
        return to_arrow([str(value) for value in values])


def _typed_table(name: str, names: list[str], cells: list[Cells], settings: ReadSettings) -> Table:
    if settings.footer_rows:
        cells = [column[: -settings.footer_rows] for column in cells]
    usual_decimal = settings.remembered.decimal
    return Table(
        name, names, cells, na_values=settings.na_values, decimal=settings.decimal, usual_decimal=usual_decimal
    )

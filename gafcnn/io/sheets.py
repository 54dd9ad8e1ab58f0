"""Each of several inputs read by itself: its table, its time columns, and its values as pieces to stack."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from gafcnn.config import SourceSettings
from gafcnn.errors import GafcnnError
from gafcnn.io.assembly import Assembly, Clock
from gafcnn.io.dates import DAY, HOUR
from gafcnn.io.durations import parse_duration
from gafcnn.io.grid import Rhythm
from gafcnn.io.instants import read_times
from gafcnn.io.labels import keep_na_as_group, settle_na_class
from gafcnn.io.listing import Input
from gafcnn.io.offsets import zone_with
from gafcnn.io.pivot import split_by_name
from gafcnn.io.table import Table, canonical_label, fold
from gafcnn.io.time_kinds import is_compact, numeric_unit, qualifiers, sample_of
from gafcnn.io.timestamps import Times, find_time_columns, parse_time
from gafcnn.io.zones import LocalClock, in_utc, zone_named


@dataclass(frozen=True)
class Piece:
    """Columns that share their instants: all of a wide table's, or one name's values in a long table."""

    table: Table
    columns: tuple[str, ...]
    rows: np.ndarray | slice  # of the sheet
    own_rows: np.ndarray | slice  # the same, of `table`

    def __len__(self) -> int:
        return len(self.table) if isinstance(self.own_rows, slice) else len(self.own_rows)


@dataclass
class Sheet:
    input: Input
    table: Table
    times: Times | None
    group: str | None
    groups: np.ndarray  # a code for each row
    group_names: list[str]  # one empty name if there is no group column
    is_long: bool
    pieces: list[Piece]

    @property
    def columns(self) -> list[str]:
        return [column for piece in self.pieces for column in piece.columns]

    @property
    def instants(self) -> np.ndarray:
        return np.arange(len(self.table)) if self.times is None else self.times.instants

    @property
    def span(self) -> tuple[int, int]:
        return int(self.instants.min()), int(self.instants.max())


def make_sheets(
    inputs: Sequence[Input], tables: Sequence[Table], settings: SourceSettings, assembly: Assembly
) -> list[Sheet]:
    group = settings.group or settings.split_by
    filters = [_parse_filter(entry) for entry in settings.where]
    if not assembly.is_settled:
        for column in (*(settings.time or ()), *(settings.pivot or ()), *(column for column, _ in filters)):
            next((table for table in tables if table.has(column)), tables[-1]).find(column)
    times = _on_like_clocks(inputs, tables, _read_times(inputs, tables, settings, assembly), settings)
    sheets = []
    for source, table, time in zip(inputs, tables, times, strict=True):
        own_group = table.find(group) if group is not None and table.has(group) else None
        keep_na_as_name(table, settings, assembly)
        table = table.with_empty_rows(own_group) if time is None else table
        codes, names = table.categories(own_group) if own_group else (np.zeros(len(table), np.int32), [""])
        if own_group and codes.min() < 0:
            raise table.error_at(int(codes.argmin()), own_group, "names no group.")
        wanted = _wanted_rows(table, filters)
        is_long = settings.pivot is not None and all(map(table.has, settings.pivot))
        if is_long and time is None:
            raise GafcnnError(f"{table.name} shows no time column, which dataset.pivot needs. Set dataset.time.")
        if is_long:
            split = split_by_name(table, settings.pivot or (), wanted)
            pieces = [Piece(part, tuple(part.columns), rows, slice(None)) for part, rows in split if part.columns]
        else:
            structure = {own_group, *(time.columns if time else ())} - {time and time.hour_column}
            rows = slice(None) if wanted.all() else np.flatnonzero(wanted)
            columns = tuple(column for column in table.columns if column not in structure)
            pieces = [Piece(table, columns, rows, rows)] if wanted.any() else []
        if pieces:
            sheets.append(Sheet(source, table, time, own_group, codes, names, is_long, pieces))
    if not sheets:
        cause = f"dataset.where={','.join(settings.where)} leaves" if filters else "dataset.pivot finds"
        raise GafcnnError(f"{cause} no values in {tables[0].name}.")
    return sheets


def keep_na_as_name(table: Table, settings: SourceSettings, assembly: Assembly) -> None:
    for column in (settings.group, settings.split_by):
        if column is not None and table.has(column):
            keep_na_as_group(table, column)
    if assembly.label is not None and table.has(assembly.label):
        settle_na_class(table, assembly.label, settings.na_is_class)


def set_clock(sheet: Sheet, clock: Clock, stamp: str, zone: str | None) -> None:
    """Applies the file's zone and shift, and makes its stamps mark the same side of a period as the others'."""
    times = sheet.times
    if times is None:
        return
    shift = 0
    if (zone := clock.zone or zone) is not None and times.is_clock and not times.has_offsets:
        times = replace(times, instants=in_utc(times.wall, zone_named(zone)), zone=zone_named(zone))
    if clock.shift is not None:
        shift = parse_duration(clock.shift, f"dataset.files: {sheet.input.name}:shift", times.is_clock)
    if clock.stamp not in (None, stamp):
        shift += Rhythm.of(np.diff(np.unique(times.instants))).interval * (1 if stamp == "end" else -1)
    if shift:
        wall = times.wall + shift
        times = replace(times, instants=times.instants + shift if times.has_offsets else wall, wall=wall)
    sheet.times = times


def share_clock(sheets: Sequence[Sheet]) -> tuple[LocalClock, list[Sheet]]:
    """The local clock of the first files with a zone, and the files without one, which are taken to be on it too."""
    timed = [(sheet, sheet.times) for sheet in sheets if sheet.times is not None]
    for sheet, times in timed:
        if times.is_clock != timed[0][1].is_clock:
            dated, plain = (sheet, timed[0][0]) if times.is_clock else (timed[0][0], sheet)
            raise GafcnnError(
                f"{dated.table.name} has dates, but the time in {plain.table.name} is a plain number. "
                "Name another column in dataset.time."
            )
    zoned = [(sheet, times) for sheet, times in timed if times.has_offsets]
    if not zoned:
        return LocalClock(not timed or timed[0][1].is_clock), []
    naive = [(sheet, times) for sheet, times in timed if not times.has_offsets]
    alike = [times for sheet, times in zoned if sheet.table.columns == zoned[0][0].table.columns]
    zone = alike[0].zone
    if any(times.zone != zone for times in alike):  # each day's file shows only that day's offset
        alike.sort(key=lambda times: times.instants[0])
        instants, wall = np.concatenate([it.instants for it in alike]), np.concatenate([it.wall for it in alike])
        zone = zone_with(wall - instants, instants)
    clock = LocalClock(True, zone or "UTC")
    for sheet, times in naive:
        sheet.times = replace(times, instants=clock.instants(times.wall))
    return clock, [sheet for sheet, _ in naive]


def _read_times(
    inputs: Sequence[Input], tables: Sequence[Table], settings: SourceSettings, assembly: Assembly
) -> list[Times | None]:
    """A day's log cannot show whether 01/02 has its day first, so it follows the other files with its columns."""
    found: dict[tuple[str, ...], tuple[str, ...]] = {}
    orders: dict[tuple[str, ...], bool] = {}
    times: list[Times | None] = [None] * len(tables)
    unread = []
    for place, (source, table) in enumerate(zip(inputs, tables, strict=True)):
        header = tuple(table.columns)
        columns = _named_time(source, table, settings, assembly)
        if columns is None:
            columns = found[header] = found.get(header) or find_time_columns(table)
        if not columns:
            continue
        without_order = source.layout.remembered.model_copy(update={"dayfirst": None})
        try:
            times[place] = parsed = read_times(table, columns, source.layout.remembering(without_order))
        except GafcnnError:
            unread.append((place, columns))
            continue
        if parsed.dayfirst is not None:
            orders.setdefault(parsed.columns, parsed.dayfirst)
    for kind in assembly.kinds:
        if kind.dayfirst is not None:
            orders.setdefault(kind.clock.time or (), kind.dayfirst)
    for place, columns in unread:
        hint = orders.get(tuple(map(tables[place].find, columns)))
        times[place] = parse_time(tables[place], columns, inputs[place].layout.dayfirst, hint)
    return times


def _on_like_clocks(
    inputs: Sequence[Input], tables: Sequence[Table], times: list[Times | None], settings: SourceSettings
) -> list[Times | None]:
    """A file with both UTC and local columns gives the local ones if another file has only a local clock."""
    if len({tuple(table.columns) for table in tables}) == 1 and not settings.zone:
        return times
    is_utc = [it is not None and _is_utc(table, it) for table, it in zip(tables, times, strict=True)]
    local = [it for it, utc in zip(times, is_utc, strict=True) if it and not utc and not it.has_offsets]
    has_zones = bool(settings.zone or any(it.clock.zone for it in inputs) or any(it and it.has_offsets for it in times))
    for place, (source, table, own) in enumerate(zip(inputs, tables, times, strict=True)):
        if own is None or not is_utc[place] or own.has_offsets:
            continue
        is_named = source.clock.time is not None or any(map(table.has, settings.time or ()))
        if has_zones and source.clock.zone is None:
            times[place] = replace(own, instants=own.wall.copy(), zone="UTC")
        elif local and not is_named:
            rest = copy.copy(table)
            rest.columns = [column for column in table.columns if "utc" not in qualifiers(column)]
            with suppress(GafcnnError):  # what is left need not be a time at all
                columns = find_time_columns(rest)
                other = parse_time(table, columns, source.layout.dayfirst, own.dayfirst) if columns else own
                if np.ptp(other.wall - own.wall) <= HOUR and abs(other.wall[0] - own.wall[0]) < DAY:
                    times[place] = other
    return times


def _is_utc(table: Table, times: Times) -> bool:
    """By its name, or as Unix time."""
    column = times.columns[0]
    if "utc" in qualifiers(column):
        return times.is_clock
    if not times.is_clock or len(times.columns) > 1 or table.is_text(column):
        return False
    sample = sample_of(table, column)
    return not is_compact(sample) and numeric_unit(column, sample) not in (None, DAY)


def _named_time(source: Input, table: Table, settings: SourceSettings, assembly: Assembly) -> tuple[str, ...] | None:
    """Of dataset.time, each file takes the columns that it has."""
    if source.clock.time is not None:
        return source.clock.time
    if settings.time is not None and ((own := tuple(filter(table.has, settings.time))) or not settings.time):
        return own
    known = [assembly.time, *(kind.clock.time or () for kind in assembly.kinds)]
    return max((columns for columns in known if columns and all(map(table.has, columns))), key=len, default=None)


def _parse_filter(entry: str) -> tuple[str, str]:
    column, sign, value = entry.partition("=")
    if not sign:
        raise GafcnnError(f"dataset.where takes entries such as Quality=Good, not '{entry}'.")
    return column, fold(canonical_label(value.strip()))


def _wanted_rows(table: Table, filters: list[tuple[str, str]]) -> np.ndarray:
    """A row must have one of the values that are listed for each column that its table has."""
    wanted = np.ones(len(table), bool)
    for column in filter(table.has, {column for column, _ in filters}):
        codes, labels = table.categories(column)
        wanted &= np.array([(column, fold(label)) in filters for label in [*labels, ""]])[codes]
    return wanted

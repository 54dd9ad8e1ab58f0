"""Frozen, validated settings."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, NonNegativeInt


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True)


class ReadSettings(Frozen):
    """How a file is laid out. None means: work it out from the file."""

    na_values: tuple[str, ...] = ()
    separator: str | None = None
    decimal: Literal["point", "comma"] | None = None
    header_line: NonNegativeInt | None = None  # counted from 1; 0 says that there is no header
    footer_rows: NonNegativeInt | None = None
    sheet: str | None = None
    dayfirst: bool | None = None

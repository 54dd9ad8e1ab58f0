"""Errors that are the user's to fix: the command line prints them without a traceback."""

import difflib
from collections.abc import Iterable, Mapping
from typing import TypeVar

Entry = TypeVar("Entry")


class GafcnnError(Exception):
    """A problem with the settings, the data or a saved run. The message says what to change."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to `name`, or else lists the first few."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    if nearest := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    names = list(by_folded.values())
    return f"Choose from: {', '.join(names[:12])}{', ...' if len(names) > 12 else ''}."


def look_up(kind: str, name: str, registry: Mapping[str, Entry]) -> Entry:
    if name not in registry:
        raise GafcnnError(f"There is no {kind} '{name}'. {suggest(name, registry)}")
    return registry[name]

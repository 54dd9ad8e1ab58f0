"""Encodings of series as fields, and their inverses: pure, batched torch functions for any device.

Every function takes series shaped (..., timestamps) and a `Pairing`, which says which entries to compute.
"""

from gafcnn.fields.encodings import Encoding
from gafcnn.fields.gramian import gadf, gasf, invert_gasf, invert_rgb, level
from gafcnn.fields.markov import MarkovChain, mtf
from gafcnn.fields.pairing import Band, Columns, Pairing, Square
from gafcnn.fields.recurrence import recurrence
from gafcnn.fields.series import resize, scale_between

__all__ = [
    "Band",
    "Columns",
    "Encoding",
    "MarkovChain",
    "Pairing",
    "Square",
    "gadf",
    "gasf",
    "invert_gasf",
    "invert_rgb",
    "level",
    "mtf",
    "recurrence",
    "resize",
    "scale_between",
]

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from gafcnn.fields import (
    Band,
    Columns,
    Encoding,
    Square,
    gadf,
    gasf,
    invert_gasf,
    invert_rgb,
    mtf,
    recurrence,
    resize,
)
from gafcnn.fields.encodings import ENCODINGS
from gafcnn.fields.targets import TargetField

seeded = settings(derandomize=True, max_examples=40, deadline=None, database=None)


def series(low, high, min_size=1):
    return st.lists(st.floats(low, high), min_size=min_size, max_size=20).map(lambda it: torch.tensor(it).double())


def test_gramian_fields_by_hand():
    x, r = torch.tensor([1.0, 0.5, 0.0]), math.sqrt(3) / 2  # 0°, 60° and 90°
    torch.testing.assert_close(gasf(x), torch.tensor([[1, 0.5, 0], [0.5, -0.5, -r], [0, -r, -1]]))
    torch.testing.assert_close(gadf(x), torch.tensor([[0, -r, -1], [r, 0, -0.5], [1, 0.5, 0]]))


def test_markov_field_and_recurrence_by_hand():
    x = torch.tensor([0.0, 1, 5, 6])  # low, low, high, high
    assert mtf(x, n_bins=2).tolist() == [[0.5] * 4, [0.5] * 4, [0, 0, 1, 1], [0, 0, 1, 1]]
    assert recurrence(x)[1].tolist() == [1, 0, 4, 5]
    assert recurrence(x, threshold=4)[1].tolist() == [1, 1, 0, 0]


def test_resize_averages_uneven_pieces_and_stretches():
    assert resize(torch.arange(7.0), 3).tolist() == [0.5, 2.5, 5]
    assert resize(torch.tensor([0.0, 2]), 3).tolist() == [0, 1, 2]


@seeded
@given(series(-50, 50), st.sampled_from(["gasf", "rgb"]))
def test_target_fields_return_any_value(x, name):
    field = TargetField(name)
    diagonal = field.encode(x, Square()).diagonal(dim1=-2, dim2=-1)
    torch.testing.assert_close(field.invert(diagonal), x, atol=1e-9, rtol=1e-9)


@pytest.mark.parametrize("floor", [0.0, 0.5])
def test_inverse_is_finite_and_rising_for_any_output(floor):
    diagonal = torch.tensor([-1e6, -2, -1, -0.99, -0.5, 0, 1, 2, 1e6], requires_grad=True)
    values = invert_gasf(diagonal, floor)
    values.sum().backward()
    assert values.isfinite().all() and diagonal.grad.isfinite().all() and (values.diff() > 0).all()


@seeded
@given(series(-1, 1, min_size=2).filter(lambda x: x.max() - x.min() > 0.01))
def test_rgb_tells_a_series_from_its_negative_and_recovers_the_sign(x):
    image, mirrored = (Encoding.named("rgb").images(it) for it in (x, -x))
    assert image.shape[0] == 3 and not image[2].any()
    torch.testing.assert_close(image[0], mirrored[0])
    assert not torch.allclose(image, mirrored)
    torch.testing.assert_close(invert_rgb(image), x, atol=1e-6, rtol=0)
    torch.testing.assert_close(invert_rgb(mirrored), -x, atol=1e-6, rtol=0)


@pytest.mark.parametrize("name", ENCODINGS)
def test_band_and_chosen_pixels_equal_the_square_field(name):
    x = torch.rand(2, 3, 20, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    encoding, lags = Encoding.named(name, "level"), (0, 1, -1, 4, -8)
    columns = Columns(torch.stack([torch.arange(20), torch.arange(20).roll(7)]))
    squares = encoding.images(x).unbind(-3)
    for square, band, chosen in zip(
        squares, encoding.entries(x, Band(lags)), encoding.entries(x, columns), strict=True
    ):
        torch.testing.assert_close(chosen, columns.of_image(square))
        for index, lag in enumerate(lags):
            torch.testing.assert_close(band[..., index, max(-lag, 0) : 20 - max(lag, 0)], square.diagonal(lag, -2, -1))


@pytest.mark.parametrize("name", ENCODINGS)
@pytest.mark.parametrize("values", [[3.0] * 9, [0, 0, 0, 1, 1, 0, 0, 1, 1], [5.0]])
def test_constant_and_tied_series_give_finite_images(name, values):
    x = torch.tensor(values, dtype=torch.float32)
    assert Encoding.named(name, "mtf", n_bins=16).images(x, value_range=(-1, 1)).isfinite().all()


def test_images_fill_the_buffer_that_they_are_given():
    x, out = torch.rand(4, 10), torch.full((4, 3, 5, 5), np.nan)
    assert Encoding.named("rgb", "mtf").images(x, 5, (-1, 1), out=out) is out and out.isfinite().all()

import pytest
import torch
from support import ROOT, plant, train
from torch.nn import functional

from gafcnn.compose import GROUPS, compose
from gafcnn.errors import GafcnnError
from gafcnn.models.build import REGRESSORS, check_settings
from gafcnn.models.classifier import ClassNetwork
from gafcnn.models.geometry import SquareGeometry
from gafcnn.models.layers import Conv

MODELS = ["densenet", "band", "original"]


def build(*overrides):
    settings = compose(overrides)
    check_settings(settings)
    return REGRESSORS[settings.model.form](settings, 3, 2, 2)


def inputs_for(network, device="cpu"):
    windows = torch.rand(3, 4, sum(network.halo) + network.window, device=device) * 8 - 4  # far beyond [0, 1]
    return windows, torch.arange(network.window, device=device)[None]


def shapes(network):
    return [(name, tuple(weight.shape)) for name, weight in network.named_parameters()]


@pytest.mark.parametrize("groups", [1, 2])
def test_ensemble_convolution_equals_torchs(groups):
    offsets = SquareGeometry(2).next_offsets()
    conv, x = Conv(2, 4, 6, offsets, groups).double(), torch.randn(2, 4, 5, 5, 3).double().requires_grad_()
    taps = conv.weight.view(2 * groups, 9, 6 // groups, 4 // groups)[:, [1, 2, 3, 4, 0, 5, 6, 7, 8]]
    kernel = taps.permute(0, 2, 3, 1).reshape(12, 4 // groups, 3, 3)
    expected = functional.conv2d(
        x.flatten(0, 1).movedim(-1, 0), kernel, conv.bias.flatten(), padding=1, groups=2 * groups
    )
    expected, ours = expected.movedim(0, -1).unflatten(0, (2, 6)), conv(x)
    torch.testing.assert_close(ours, expected)
    wrt = (x, conv.weight, conv.bias)
    torch.testing.assert_close(*(torch.autograd.grad(it.square().sum(), wrt) for it in (ours, expected)))


@pytest.mark.parametrize("model", MODELS)
def test_every_model_key_changes_the_network(model):
    changes = ["encode_channels=[8,12]", "decode_channels=[20,12]", "encode_block_dim=4"]
    changes += ["encode_block_type=resnet", "encode_block_type=resnext"]
    changes += [] if model == "original" else ["members=2", "inputs=fields", "inputs=series"]
    networks = [build(f"model={model}"), *(build(f"model={model}", f"model.{change}") for change in changes)]
    assert len({tuple(shapes(network)) for network in networks}) == len(networks)
    for network in networks:
        network(*inputs_for(network), torch.rand(4)).square().sum().backward()
        assert all(weight.grad is not None and weight.grad.isfinite().all() for weight in network.parameters())


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("window", "encode", "decode"), [(9, "[5]", "[3,3]"), (33, "[4,7,6]", "[5]"), (91, "[4,4,6,8]", "[3,4,5,6,7]")]
)
def test_any_window_and_channel_lists(model, window, encode, decode):
    keys = [f"dataset.n_timestamps={window}", f"model.encode_channels={encode}", f"model.decode_channels={decode}"]
    network = build(f"model={model}", *keys)
    assert network.invert(network(*inputs_for(network))).shape == (network.members, 2, 4, window)


@pytest.mark.parametrize(("stages", "smallest"), [(1, 2), (2, 6), (3, 22), (4, 86)])
def test_original_names_the_smallest_image_that_it_can_take(stages, smallest):
    keys = ["model=original", f"model.encode_channels={[4] * stages}"]
    network = build(*keys, f"dataset.n_timestamps={smallest}")
    assert network(*inputs_for(network)).isfinite().all()
    with pytest.raises(GafcnnError, match=f"n_timestamps to {smallest} or more"):
        build(*keys, f"dataset.n_timestamps={smallest - 1}")


def test_original_has_the_published_layers():
    kernels = [shape for _, shape in shapes(build("model=original")) if len(shape) == 4]
    dense = [(32, 32, 3, 3), (32, 64, 3, 3), (32, 96, 3, 3)]
    assert kernels == [(32, 3, 5, 5), *dense, (64, 128, 3, 3), (64, 32, 4, 4), (32, 16, 4, 4), (16, 2, 4, 4)]


def test_square_pixels_do_not_depend_on_which_others_are_computed():
    network = build("model=densenet").eval()
    windows, diagonal = inputs_for(network)
    whole = network(windows, diagonal.T.expand(-1, network.window))
    torch.testing.assert_close(whole.diagonal(dim1=-2, dim2=-1), network(windows, diagonal)[..., 0, :])


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("transform", ["gasf", "rgb", "gaf_mtf"])
def test_a_step_stays_on_its_device_and_reads_nothing_back(model, transform):
    """Meta tensors have no values, so a stray CPU tensor or a wait for a result raises."""
    network = build(f"model={model}", f"transform={transform}").to("meta")
    network.invert(network(*inputs_for(network, "meta"), torch.rand(4, device="meta"))).sum().backward()
    assert all(weight.grad.is_meta for weight in network.parameters())


@pytest.mark.parametrize("model", ["band", "densenet"])
def test_mixed_precision_keeps_the_fields_in_float32(model, monkeypatch):
    for module in ("regressors", "classifier"):
        monkeypatch.setattr(f"gafcnn.models.{module}.mixed_precision", lambda *_: torch.autocast("cpu", torch.bfloat16))
    network, classifier = build(f"model={model}"), ClassNetwork(compose([f"model={model}"]), 3, 2, 30, 4)
    for output in (network(*inputs_for(network)), classifier(torch.rand(3, 5, 30))):
        output.sum().backward()
        assert output.dtype == torch.float32 and output.isfinite().all()


@pytest.mark.parametrize(
    "path", [it for group in GROUPS for it in sorted((ROOT / "conf" / group).glob("*.yaml"))], ids=str
)
def test_every_yaml_builds(path):
    group = path.parent.name
    settings = compose([f"{group}={path.stem}", *(["dataset.targets=[y]"] if path.stem == "csv" else [])])
    assert getattr(settings, group).name == path.stem
    check_settings(settings)
    if settings.dataset.is_classification:
        assert ClassNetwork(settings, 3, 2, 30, 4)(torch.rand(3, 5, 30)).shape[1:] == (5, 4)
    else:
        network = REGRESSORS[settings.model.form](settings, 3, 2, 2)
        assert network(*inputs_for(network)).isfinite().all()


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("transform", ["gadf", "rgb", "mtf", "recurrence", "gaf_mtf"])
def test_every_encoding_trains_every_model(model, transform):
    run = train(plant(150), steps=12, model=model, transform=transform, n_timestamps=16)
    assert 0 < run.metrics["test"]["nrmse"] < (50 if model == "original" else 0.6)

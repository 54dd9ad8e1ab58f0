import numpy as np
import pytest
import torch
from support import plant, train

import gafcnn
from gafcnn.fields import Encoding
from gafcnn.fields.encodings import ENCODINGS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("name", ENCODINGS)
def test_fields_equal_the_cpus(name):
    x, encoding = torch.rand(5, 3, 37), Encoding.named(name, "mtf")
    torch.testing.assert_close(
        encoding.images(x.cuda(), 16, (-1, 1)).cpu(), encoding.images(x, 16, (-1, 1)), atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("trained_on", ["cpu", "cuda"])
@pytest.mark.parametrize(
    "keys", [{"model": "band"}, {"model": "densenet"}, {"model": "original"}, {"label": "kind"}], ids=str
)
def test_a_checkpoint_predicts_alike_on_either_device(keys, trained_on):
    frame = plant().assign(kind=lambda it: it.index // 100 % 2)
    run = train(frame, steps=20, trainer={"device": trained_on}, baselines=True, report=True, **keys)
    on_cpu, on_gpu = (gafcnn.load(run, device).predict(frame).select_dtypes("float") for device in ("cpu", "cuda"))
    np.testing.assert_allclose(on_gpu, on_cpu, rtol=0.01, atol=0.01)


@pytest.mark.parametrize("model", ["band", "densenet"])
def test_mixed_precision_learns(model):
    assert (
        train(plant(1200), model=model, steps=50, epochs=2, trainer={"device": "cuda"}).metrics["test"]["nrmse"] < 0.15
    )

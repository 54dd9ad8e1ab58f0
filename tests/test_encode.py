from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from support import plant

import gafcnn
from gafcnn.transformers import RGBGramianAngularField


def test_windows_cover_the_file_and_match_the_transformer(cli, monkeypatch):
    monkeypatch.setattr("gafcnn.workflows.encode._BATCH_BYTES", 1)  # one sample at a time
    frame = plant(100)
    frame.to_csv("data.csv", index=False)
    cli(
        "encode",
        "input=data.csv",
        "transform=rgb",
        "transform.image_size=16",
        "output=f.npz",
        "pictures=2",
        "hydra.run.dir=out",
    )
    saved = np.load("f.npz")
    assert saved["features"].tolist() == ["a", "b", "y"] and saved["first_row"].tolist() == [1, 41, 61]
    windows = np.stack([frame[["a", "b", "y"]][start : start + 40].T for start in (0, 40, 60)])
    np.testing.assert_allclose(
        saved["fields"], RGBGramianAngularField(16, scaling="dataset").fit_transform(windows), atol=1e-6
    )
    assert len(list(Path("out/pictures").iterdir())) == 6
    picture = imread("out/pictures/sample1_feature1.png")[::16, ::16, :3]
    np.testing.assert_allclose(
        picture, (saved["fields"][0, 0].transpose(1, 2, 0) + np.array([1, 1, -1])).clip(0) / 2, atol=0.01
    )


def test_an_archive_gives_one_labelled_sample_for_each_series():
    Path("W_TRAIN.tsv").write_text("up\t0\t1\t2\ndown\t20\t10\t0\n")
    saved = np.load(gafcnn.encode("W_TRAIN.tsv", transform={"scaling": "sample"}))
    assert saved["labels"].tolist() == ["up", "down"]
    np.testing.assert_allclose(saved["fields"][:, 0, 0].diagonal(0, 1, 2), [[-1, -0.5, 1], [1, -0.5, -1]], atol=1e-6)


def test_more_than_the_disk_holds_is_refused(monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": 1000}))
    with pytest.raises(gafcnn.GafcnnError, match="GB free"):
        gafcnn.encode(plant())
    assert not list(Path("outputs").iterdir())

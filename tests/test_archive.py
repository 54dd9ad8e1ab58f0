import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gafcnn.errors import GafcnnError
from gafcnn.io.archive import find_splits, read_archive

TS = "# A comment\n@problemName X\n@classLabel true Walk Run\n@data\n"


def read(folder, name, text):
    (folder / name).write_text(text)
    return read_archive(folder / name)


def test_tsv_with_padding_and_missing_values(tmp_path):
    archive = read(tmp_path, "a.tsv", "1.0\t1\tNaN\t3\n-1.0000000e+00\t4\tNaN\tNaN\n")
    assert (archive.labels, archive.bounds.tolist()) == (["1", "-1"], [0, 3, 4])
    assert_array_equal(archive.values, [[1], [np.nan], [3], [4]])


def test_ts_with_channels_and_text_labels(tmp_path):
    archive = read(tmp_path, "a.ts", TS + "1,2:3,?:Walk\n5:6:Run\n")
    assert (archive.labels, archive.bounds.tolist()) == (["Walk", "Run"], [0, 2, 3])
    assert_array_equal(archive.values, [[1, 3], [2, np.nan], [5, 6]])
    assert read(tmp_path, "b.ts", "@classLabel false\n@data\n1,2:3,4\n").labels is None
    unlabelled = read(tmp_path, "c.ts", "@classLabel true None\n@data\n1,2:3,4:\n")
    assert (unlabelled.labels, unlabelled.values.tolist()) == (None, [[1, 3], [2, 4]])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tsv", "1\t2\n\n1\toops\n", "a.tsv, line 3: 'oops'"),
        ("a.tsv", "1\tNaN\n", "line 1: the series has no values"),
        ("a.tsv", "", "no series"),
        ("a.ts", TS + "1:2:Walk\n1:Run\n", "line 6: 1 channels"),
        ("a.ts", TS + "1,2:3,4\n", "line 5: the label"),
        ("a.ts", "@timeStamps true\n@data\n", "not supported"),
    ],
)
def test_errors(tmp_path, name, text, message):
    with pytest.raises(GafcnnError, match=message):
        read(tmp_path, name, text)


def test_find_splits(tmp_path):
    with pytest.raises(GafcnnError, match="NAME_TRAIN"):
        find_splits(tmp_path)
    (train := tmp_path / "X_TRAIN.ts").touch()
    assert find_splits(tmp_path) == (train, None)
    (test := tmp_path / "X_TEST.ts").touch()
    assert find_splits(tmp_path) == (train, test)


@pytest.mark.parametrize(
    ("name", "series", "channels", "classes"),
    [("GunPoint", 50, 1, 2), ("BasicMotions", 40, 6, 4), ("JapaneseVowels", 270, 12, 9)],
)
def test_real_sets(real_data, name, series, channels, classes):
    archive = read_archive(find_splits(real_data(f"ucr/{name}"))[0])
    assert (len(archive.labels), archive.values.shape[1], len(set(archive.labels))) == (series, channels, classes)

"""Folders of recordings, their labels, and subjects that are held out whole."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sources_support import opened, save

from gafcnn import GafcnnError
from gafcnn.data.split import subject_blocks


def recording(seed):
    return pd.DataFrame({"time": np.arange(20) / 10, "x": np.random.default_rng(seed).normal(size=20)})


def of_each_series(data, column):
    table = data.recording.table
    return dict(zip(table.text("file").to_pylist(), table.text(column).to_pylist(), strict=True))


@pytest.mark.parametrize("spelling", ["{:03}.csv", "{:03}", "{}", "rec/{:03}.csv", ".\\rec\\{:03}.CSV"])
def test_labels_name_their_files_in_any_way(spelling):
    for number in range(4):
        save(recording(number), f"rec/{number:03}.csv")
    labels = {"subject": [1, 1, 2, 2], "name": map(spelling.format, [3, 2, 1, 0]), "fault": ["d", "c", "b", "a"]}
    data = opened("rec", labels=save(pd.DataFrame(labels), "rec/labels.csv"), label="fault")
    assert of_each_series(data, "fault") == {"000.csv": "a", "001.csv": "b", "002.csv": "c", "003.csv": "d"}
    assert data.recording.table.columns == ["time", "x"] and data.recording.axis.time == ("time",)


def test_files_without_a_label_and_labels_that_disagree(caplog):
    for number in range(3):
        save(recording(number), f"rec/r{number}.csv")
    keys = {"labels": "labels.csv", "label": "kind"}
    Path("labels.csv").write_text("file,kind\nr0,a\nr2,b\nr7,b\n")
    assert of_each_series(opened("rec", **keys), "kind") == {"r0.csv": "a", "r2.csv": "b"}
    assert "no row for r1.csv" in caplog.text
    with pytest.raises(GafcnnError, match=r"labels\.csv has no column 'knd'"):
        opened("rec", labels="labels.csv", label="knd")
    for rows, message in [("r0,a\nr1,b\nr0,b\n", "line 4.*another 'kind'"), ("p,a\nq,b\n", "dataset.labels")]:
        Path("labels.csv").write_text("file,kind\n" + rows)
        with pytest.raises(GafcnnError, match=message):
            opened("rec", **keys)


def test_labels_for_the_groups_of_one_file():
    frame = pd.concat([recording(cell).assign(cell=cell) for cell in (1, 2)])
    labels = save(pd.DataFrame({"cell": [2, 1], "life": [850.5, 700.25]}), "lives.csv")
    table = opened(frame, group="cell", labels=labels, targets=["life"]).recording.table
    assert table.numbers("life").tolist() == [700.25] * 20 + [850.5] * 20


def test_labels_and_subjects_from_folders():
    for seed, name in enumerate(f"{who}/{what}/take.csv" for who in ("ann", "bo", "cy") for what in ("run", "walk")):
        save(recording(seed), f"rec/{name}")
    assert of_each_series(opened("rec/bo", label="gait"), "gait") == {"run/take.csv": "run", "walk/take.csv": "walk"}
    with pytest.raises(GafcnnError, match=r"folder1 \(as in 'ann'\) or folder2 \(as in 'run'\)"):
        opened("rec", label="gait")
    data = opened("rec", label="gait", split_by="folder1")
    assert of_each_series(data, "gait")["cy/walk/take.csv"] == "walk"
    assert len(set(np.array(data.recording.table.text("folder1").to_pylist())[data.split.test])) == 1


def test_a_recording_that_lacks_a_column_is_named():
    for number in range(4):
        save(recording(number).rename(columns={"x": "z" if number == 2 else "x"}), f"rec/{number % 2}/{number}.csv")
    with pytest.raises(GafcnnError, match=r"2\.csv has no column 'x'"):
        opened("rec", label="kind")


def trials(subject_of_trial):
    return pd.concat(
        recording(trial).assign(trial=trial, who=who, ill=who % 2, y=1.5) for trial, who in enumerate(subject_of_trial)
    )


@pytest.mark.parametrize("keys", [{"label": "ill", "group": "trial"}, {"targets": ["y"], "group": "trial"}])
def test_whole_subjects_are_tested(keys):
    frame = trials(np.arange(40) % 10)
    data = opened(frame, split_by="who", **keys)
    tested = set(frame.who[data.split.test])
    assert len(tested) == 2 and tested.isdisjoint(frame.who[data.split.training])
    assert "who" not in data.recording.table.columns
    assert "label" not in keys or set(frame.ill[data.split.test]) == {0, 1}


def test_subjects_are_the_groups_unless_others_are_named():
    assert opened(trials(range(5)), split_by="who", targets=["y"]).recording.axis.group == "who"
    with pytest.raises(GafcnnError, match="has 2 different values, and needs 3"):
        opened(trials(range(2)), split_by="who", targets=["y"])
    with pytest.raises(GafcnnError, match="one value in each series"):
        opened(trials(range(5)), split_by="x", group="who", targets=["y"])


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 2)), max_size=40), st.integers(1, 4), st.booleans())
def test_validation_holds_out_whole_subjects_and_no_whole_class(items, members, are_classes):
    subjects, classes = np.array([(0, 0), (1, 0), *items]).T
    for held in subject_blocks(subjects, classes if are_classes else None, members, 0.1):
        assert set(subjects[held]).isdisjoint(subjects[~held]) and not held.all()
        assert set(classes[~held]) == set(classes) if are_classes else held.any()

"""What a training file showed settles what a later file leaves open, and nothing else."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gafcnn.compose import compose
from gafcnn.config import SourceSettings
from gafcnn.data.recording import Axis, Recording
from gafcnn.errors import GafcnnError
from gafcnn.io.read import read_table


@pytest.fixture
def opened(tmp_path):
    def open_text(text, trained=None, **keys):
        (path := tmp_path / "a.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        axis = trained and Axis.model_validate_json(trained.axis.model_dump_json())
        settings = SourceSettings(**keys).remembering(axis.remembered) if axis else SourceSettings(**keys)
        return Recording.open(read_table(path, settings), settings, axis)

    return open_text


@pytest.mark.parametrize(
    ("first", "keys", "later", "values"),
    [
        ("n;x\n1;1.234\n", {"decimal": "comma"}, "n;x\n1;2.500\n", [2500]),
        ("n;x\n1;1,5\n", {}, "n;x\n1;2,500\n", [2.5]),
        ("n;x\n1;1,5\n", {}, "n\tx\n1\t2.500\n", [2500]),
        ("n;x\n1;1,5\n", {"decimal": "comma"}, "n;x\n1.5;2.500\n", [2.5]),
        ("n;x\n1;1,5\n", {"decimal": "comma"}, "n,x\n1,2.500\n", [2.5]),
        ("n,x\n1,1.5\n", {}, 'n,x\n1,"2,500"\n', [2500]),
        ("n:x\n1:1,5\n", {"separator": ":"}, "n:x\n1:2,5\n", [2.5]),
        ("n:x\n1:1,5\n", {"separator": ":"}, "at,x\n10:30,2\n", [2]),
        ("n,x\n1,2\nTotal,2\n", {"footer_rows": 1}, "n,x\n1,2\n2,3\nTotal,5\n", [2, 3]),
        ("n,x\n1,2\nTotal,2\n", {"footer_rows": 1}, "n,x\n1,2\n2,3\n", [2, 3]),
        ("n,x\nA,2\nB,3\nmax,2\n", {"footer_rows": 0}, "n,x\nA,2\nB,3\nmax,4\n", [2, 3, 4]),
        ("x,7\nlong,name\n1,2\n", {"header_line": 1}, "Title\nx,7\nlong,name\n3,4\n", [3]),
        ("x,7\nlong,name\n1,2\n", {"header_line": 1}, "Title\n\nx,y\n3,4\n", [3]),
    ],
)
def test_the_dialect(opened, first, keys, later, values):
    assert_array_equal(opened(later, opened(first, **keys)).table.numbers("x"), values)


def test_another_locale_is_still_ambiguous(opened):
    with pytest.raises(GafcnnError, match=r"dataset\.decimal"):
        opened("n;x\n1;2,500\n", opened("n,x\n1,1.5\n")).table.numbers("x")


def test_the_encoding(opened):
    text = "気温,x\n1,2\n"
    trained = opened(text.encode("cp932"), encoding="cp932")
    for encoding in ("cp932", "utf-8", "utf-16"):
        assert opened(text.encode(encoding), trained).table.columns == ["気温", "x"]


def test_no_header(opened):
    text = "0,1\n0.5,2.5\n0.25,3.5\n"
    assert len(opened(text, opened(text, header_line=0)).table) == 3


def test_the_sheet(opened, tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        for number, name in enumerate(["Raw", "Checked"]):
            pd.DataFrame({"x": [number, 5]}).to_excel(writer, sheet_name=name, index=False)
    book = (tmp_path / "a.xlsx").read_bytes()
    assert_array_equal(opened(book, opened(book, sheet="checked")).table.numbers("x"), [1, 5])


@pytest.mark.parametrize(
    ("text", "keys", "values"),
    [
        ("x,y\n1,2\n,\n,\n3,4\n,\n", {}, [1, np.nan, np.nan, 3]),
        ("Title\n\nx,y\n,\n1,2\n\n3,4\n", {}, [np.nan, 1, 3]),
        ("x;y\n1;2\n# note\n;\n\n3;4\n", {}, [1, np.nan, 3]),
        ("x\n1\n\n3\n4\n\n", {}, [1, np.nan, 3, 4]),
        ("x,y\n1,2\n,\n3,4\n,\n5,6\n", {}, [1, 3, 5]),
        ("t,x\n2024-01-01,1\n,\n2024-01-02,3\n", {}, [1, 3]),
        ("k,x\n1,1\n,\n2,3\n", {"time": ["k"]}, [1, 3]),
        ("t,x\n2024-01-01,1\n,\n2024-01-02,3\n", {"time": []}, [1, np.nan, 3]),
        ("g,x\na,1\n,\na,2\na,3\n,\nb,4\n", {"group": "g"}, [1, np.nan, 2, 3, 4]),
    ],
)
def test_a_row_of_empty_cells_is_a_step_unless_there_is_a_time(opened, text, keys, values):
    recording = opened(text, **keys)
    assert_array_equal(recording.table.numbers("x"), values)
    assert recording.timeline.is_identity


def test_errors_below_an_empty_row_name_their_line(opened):
    with pytest.raises(GafcnnError, match="line 5"):
        opened("x,y\n1.5,2\n,\n2.5,3\noops,4\n").table.numbers("x")


def classes(tmp_path, labels, x="1.5", **keys):
    (path := tmp_path / "a.csv").write_text("x,k\n" + f"{x},{labels[0]}\n" + "".join(f"2.5,{it}\n" for it in labels))
    overrides = [f"dataset.{key}={value}" for key, value in keys.items()]
    dataset = compose(["dataset=csv", f"dataset.path={path}", "dataset.label=k", *overrides]).dataset
    return Recording.open(read_table(path, dataset), dataset).table.categories("k")[1]


def test_na_as_a_class(tmp_path):
    assert classes(tmp_path, ["EU", "NA"]) == ["EU", "NA"]
    assert classes(tmp_path, ["walk", "N/A", ""]) == ["N/A", "walk"]
    assert classes(tmp_path, ["walk", "NA"], x="") == ["NA", "walk"]
    assert classes(tmp_path, ["walk", "NA"], x="NA") == ["walk"]
    assert classes(tmp_path, ["0", "1", "NA"]) == ["0", "1"]
    assert classes(tmp_path, ["EU", "NA"], na_values="[NA]") == ["EU"]
    assert classes(tmp_path, ["walk", "NA"], na_is_class=True) == ["NA", "walk"]
    for labels, x in ((["walk", "NA"], "1.5"), (["EU", "NA"], "NA")):
        with pytest.raises(GafcnnError, match=r"'NA'.*dataset\.na_is_class"):
            classes(tmp_path, labels, x)


def test_na_as_a_group(opened):
    assert opened("region,x\nEU,1\nNA,2\n", group="region").timeline.group_names == ["EU", "NA"]
    assert opened("region,x\nNA,2\n", group="region").timeline.group_names == ["NA"]
    with pytest.raises(GafcnnError, match="names no group"):
        opened("region,x\n1,1\nNA,2\n", group="region")

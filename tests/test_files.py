import csv
import errno

import numpy as np
import pytest

from gafcnn.errors import GafcnnError
from gafcnn.files import atomic_write, write_csv


def test_a_failed_write_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(GafcnnError, match="No space left"), atomic_write(path) as temporary:
        temporary.write_text("half")
        raise OSError(errno.ENOSPC, "full")
    with pytest.raises(KeyboardInterrupt), atomic_write(path):
        raise KeyboardInterrupt
    with pytest.raises(GafcnnError, match="Cannot write"), atomic_write(path / "below a file"):
        pass
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_written_files_have_the_usual_permissions(tmp_path):
    (tmp_path / "usual").touch()
    with atomic_write(tmp_path / "a") as temporary:
        temporary.chmod(0o600)
    assert (tmp_path / "a").stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_csv_cells(tmp_path):
    columns = {
        "time": np.array(["2024-01-01T01:00", "NaT"], "M8[ns]"),
        "y": np.array([-0.1, np.nan], np.float32),
        "on": np.array([True, False]),
        "label": np.array(["a", None]),
    }
    write_csv(tmp_path / "a.csv", columns)
    assert (tmp_path / "a.csv").read_text() == "time,y,on,label\n2024-01-01 01:00:00,-0.1,true,a\n,,false,\n"


def test_formulas_stay_text(tmp_path):
    formulas, harmless = ["=1+1", "@SUM(A1)", "-2+3", " +cmd|x"], ["-1.5", "-1,5", "+2e-3", 'a, "b"', "2024-01-01"]
    write_csv(tmp_path / "a.csv", {"=name": formulas + harmless})
    with (tmp_path / "a.csv").open(newline="") as file:
        assert [cell for (cell,) in csv.reader(file)] == ["'=name", *("'" + cell for cell in formulas), *harmless]

import bz2
import datetime
import gzip
import lzma
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gafcnn.config import ReadSettings
from gafcnn.errors import GafcnnError
from gafcnn.io import content, delimited, layout
from gafcnn.io.read import read_table

NAN = np.nan
CLEAN = "time,a,Temp (°C)\n2024-01-01 00:00,1.5,10\n2024-01-01 01:00,-2.25,20\n2024-01-01 02:00,1234.5,30\n"
HEADER, BODY = CLEAN.split("\n", 1)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
FRAME = pd.DataFrame(
    {"time": pd.date_range("2024-01-01", periods=3, freq="h"), "a": [1.5, -2.25, 1234.5], "Temp (°C)": [10, 20, 30]}
)


@pytest.fixture
def read(tmp_path):
    def read_content(content, **settings):
        path = tmp_path / "März [1].csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, ReadSettings(**settings))

    return read_content


def assert_clean(table):
    assert table.columns == ["time", "a", "Temp (°C)"]
    assert_array_equal(table.numbers("a"), [1.5, -2.25, 1234.5])
    assert_array_equal(table.numbers(" temp (°c) "), [10, 20, 30])


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "minus sign": CLEAN.replace("-2.25", "−2.25"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "empty columns": CLEAN.replace(",", ",,").replace("\n", ",,\n"),
    "named empty column": f"{HEADER},notes\n" + BODY.replace("\n", ",\n"),
    "trailing separators": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "quotes and spaces": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "spaces": CLEAN.replace(",", " ,  "),
    "title": "Plant 4; line 2, hourly\n\n" + CLEAN,
    "export details": "Exported,2024-05-05,\nLatitude,52.1,\n2024-05-05,,\nSite,North,\n" + CLEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "units": f"{HEADER}\nUTC,mg/m³,°C\n{BODY}",
    "comment": CLEAN.replace("10\n", "10\n# restarted\n"),
    "repeated header": CLEAN.replace("10\n", f"10\n{HEADER}\n"),
    "files joined with their marks": "\ufeff" + CLEAN.replace("10\n", f"10\n\ufeff{HEADER}\n"),
    "restart": f"Started 9:14\n{HEADER}\nUTC,V,°C\n" + BODY.replace("20\n", f"20\nStarted 11:02\n{HEADER}\nUTC,V,°C\n"),
    "closing word": CLEAN + "End,,\n",
    "closing notes": CLEAN + "\n*** 3 records ***\nChecked by,J. Doe\n\x1a",
    "closing semicolons": CLEAN.replace("\n", ";\n"),
    "closing semicolons below the header": f"{HEADER}\n" + BODY.replace("\n", ";;\r\n"),
    "units in cells": CLEAN.replace("5,", "5 mg/m³,").replace("0\n", "0°C\n"),
    "units and decimal commas": EUROPEAN.replace("5;", "5 kW;").replace("0\n", "0 %\n"),
    "accounting": CLEAN.replace("1.5", "$1.50").replace("-2.25", "($2.25)").replace("1234.5", '"$1,234.50"'),
    "full-width digits": CLEAN.replace("1.5", "１．５"),
    "a rule below the header": f"{HEADER}\n---,---,---\n{BODY}",
    "a logger's whole header again": f"TOA5,7,CR\n{HEADER}\n" + BODY.replace("20\n", f"20\nTOA5,7,CR\n{HEADER}\n"),
    "brackets and units": CLEAN.replace("5,", "5 m3/h,").replace("-2.25 m3/h", "(2.25 m3/h)"),
    "brackets": CLEAN.replace("-2.25", "(2.25)"),
    "closing minus": EUROPEAN.replace("-2,25", "2,25-"),
    "last name left off the rows": f"Samples,3,3,\nUnit,V,V,\n{HEADER},Comment\n{BODY}",
    "header with another separator": HEADER.replace(",", "; ") + "\n" + BODY.replace(",", "\t"),
    "header with commas over spaces": HEADER.replace(",", ", ") + "\n" + BODY.replace(" ", "T").replace(",", " "),
    "row names": f"{HEADER}\n" + "".join(f'"{row}",{line}\n' for row, line in enumerate(BODY.splitlines())),
    "index": FRAME.to_csv(),
    "saved index": FRAME.to_csv(index_label="Unnamed: 0"),
    "time index": CLEAN.removeprefix("time"),
    "whitespace": '# time a "Temp (°C)"\n' + BODY.replace(" ", "T").replace(",", "   "),
    "whitespace, decimal commas": 'time a "Temp (°C)"\n' + BODY.replace(" ", "T").replace(",", " ").replace(".", ","),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "parquet": FRAME.set_axis([5, 3, 9]).to_parquet(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_like_the_clean_file(read, form):
    assert_clean(read(FORMS[form]))


def test_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", CLEAN)
    assert_clean(read_table(tmp_path / "a.zip"))


def test_workbook_sheets(tmp_path):
    path = tmp_path / "a.xlsx"
    with pd.ExcelWriter(path) as writer:
        pd.DataFrame(columns=["Notes"]).to_excel(writer, sheet_name="Cover", index=False)
        FRAME.to_excel(writer, sheet_name="Data", startrow=2, startcol=1, index=False)
    assert_clean(read_table(path))
    assert_clean(read_table(path, ReadSettings(decimal="comma")))
    with pd.ExcelWriter(path, mode="a") as writer:
        FRAME.assign(a=[1, "oops", 3]).to_excel(writer, sheet_name="More", index=False)
    with pytest.raises(GafcnnError, match=r"dataset\.sheet to one of: Data, More"):
        read_table(path)
    with pytest.raises(GafcnnError, match="row 3, column 'a': 'oops'"):
        read_table(path, ReadSettings(sheet="more")).numbers("a")


def test_frames():
    for frame in (FRAME, FRAME.set_index("time"), FRAME.set_index("time").rename_axis(None), FRAME.convert_dtypes()):
        assert_clean(read_table(frame))
    odd = read_table(
        pd.DataFrame({"mixed": [1, "2.5", None], "gone": NAN, 2024: [True, False, True], "junk": object()})
    )
    assert_array_equal(odd.numbers("mixed"), [1, 2.5, NAN])
    assert_array_equal(odd.numbers("2024"), [1, 0, 1])
    assert np.isnan(odd.numbers("gone")).all()


@pytest.mark.parametrize(
    ("text", "columns", "last"),
    [
        ("1.5,2\n2.5,3\n", ["1", "2"], [2, 3]),
        ("1,5;2,5\n2,5;3,5\n", ["1", "2"], [2.5, 3.5]),
        ("A long title, here\n 1 2.5 3\n 2 3.5 4\n", ["1", "2", "3"], [3, 4]),
        ("1.5,oops,2,3\n2.5,1,3,4\n3.5,1,4,5\n", ["1", "2", "3", "4"], [3, 4, 5]),
        ("value\n1\n2\n", ["value"], [1, 2]),
        ("my value\n1,5\n2,5\n", ["my value"], [1.5, 2.5]),
        ("x,2024\n1,5\n2,6\n", ["x", "2024"], [5, 6]),
        ("Site,North\nx,y\n1,5\n", ["x", "y"], [5]),
        ("t,V,A\ns,V,A\n1,2,3\n", ["t", "V", "A"], [3]),
        ("TOA5,site,logger,os\ntime,x\nTS,Volts\n,Avg\n2024-01-01,1\n", ["time", "x"], [1]),
        ("name,x\na;b,1\nc;d,2\n", ["name", "x"], [1, 2]),
        ("time,x\nNA,NA\n2024-01-01,1\n", ["time", "x"], [NAN, 1]),
        ("x,y\n-,-\n1.5,2.5\n", ["x", "y"], [2.5]),
        ("x,y\nNo data,Bad Input\n1.5,2.5\n", ["x", "y"], [NAN, 2.5]),
        ("x,y\nNA,NA\n1.5,2.5\n", ["x", "y"], [NAN, 2.5]),
        ("x,y,z\n1,2\n2,3\n3,4,5\n4,5\n5,6,7\n", ["x", "y", "z"], [NAN, NAN, 5, NAN, 7]),
    ],
)
def test_where_the_table_starts(read, text, columns, last):
    table = read(text)
    assert table.columns == columns
    assert_array_equal(table.numbers(columns[-1]), last)


def test_missing_values(read):
    cells = ["", "NA", "n/a", "inf", "-Infinity", "#DIV/0!", "None", "-200,0", "off", "3,5"]
    table = read("n;x\n" + "".join(f"{n};{cell}\n" for n, cell in enumerate(cells)), na_values=(-200, "off"))
    assert not table.is_text("x")
    assert_array_equal(table.numbers("x"), [NAN] * 9 + [3.5])


def test_junk_is_an_error_only_in_a_column_that_is_used(read):
    table = read('Title\nnote,x,y\n"two\nlines",1.5,1\n\nb,2.5,2\nc,oops,3\nd,3.5,4\n')
    assert_array_equal(table.numbers("y"), [1, 2, 3, 4])
    assert not table.is_text("x")
    with pytest.raises(GafcnnError, match=r"März \[1\].csv, line 7, column 'x': 'oops'"):
        table.numbers("x")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_surprises_beyond_the_head(read, monkeypatch, encoding):
    monkeypatch.setattr(delimited, "HEAD_BYTES", 200)
    table = read(("n,x,y,site\n" + "1,2,0.5,a\n" * 100 + "1,1.6,oops,Zürich\n").encode(encoding))
    assert table.numbers("x")[-1] == 1.6
    assert table.categories("site")[1] == ["Zürich", "a"]
    with pytest.raises(GafcnnError, match="line 102"):
        table.numbers("y")


@pytest.mark.parametrize(
    ("text", "message", "settings", "values"),
    [
        ("n;x\n1;1,234\n2;2,500\n", "line 2.*dataset.decimal", {"decimal": "comma"}, [1.234, 2.5]),
        ("n;x\n1;1,234\n2;2,500\n", "two ways", {"decimal": "point"}, [1234, 2500]),
        ("n,x\n1,2\n2,3\nTotal,5\n", "line 4.*dataset.footer_rows", {"footer_rows": 1}, [2, 3]),
        ("n,x\n" + "1,2\n" * 30 + "\nRows,30,ok\n", "line 33.*dataset.footer_rows", {"footer_rows": 1}, [2] * 30),
        ("n,x\n" + "1,2\n" * 9 + ",18\n", "sum of the rows.*dataset.footer_rows", {"footer_rows": 1}, [2] * 9),
    ],
)
def test_ambiguous_forms_name_the_key_that_settles_them(read, text, message, settings, values):
    with pytest.raises(GafcnnError, match=message):
        read(text).numbers("x")
    assert_array_equal(read(text, **settings).numbers("x"), values)


def test_numbers_for_names_need_header_line(read):
    text = "0,1\n0.5,2.5\n0.25,3.5\n"
    with pytest.raises(GafcnnError, match=r"dataset\.header_line=1"):
        read(text)
    assert (len(read(text, header_line=1)), len(read(text, header_line=0))) == (2, 3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("a,x\n", "no rows"),
        (bytes(range(256)), "not text|known format"),
        (gzip.compress(CLEAN.encode())[:-12], "Cannot read"),
        (b"PK\x03\x04 cut short", "Cannot read"),
        ("a,b,x\n1,2,3\n1,3\n" + "1,2,3\n" * 20, "line 3: 2 cells where the table has 3"),
        ("a,x\n1,2\n1,2,3\n" + "1,2\n" * 20, "line 3: 3 cells"),
        ('x,a\n1,b\n2,c\n3,"open\n4,d\n5,e\n', "line 4: a quote"),
        ("time,x\n2024-01-01,1,5\n2024-01-02,2,5\n", "2 names but the rows have 3"),
        ("a,x\n1,1.5 kg\n2,2250 g\n", "line 2, column 'x'"),
        ("a,x\n1,1.5 V\n2,2.25 mV\n", "line 3, column 'x'"),
        ("a,x\nA,oops\nB,2\nC,3\n", "line 2, column 'x'"),
        ("a;x\n1;1,5\n2;2.5\n3;3,5\n", "line 3.*decimal comma"),
        ("a,x,x\n1,2,3\n", r"x \(2\), x \(3\)"),
        ("site,2023,2024\nA,1,2\nB,3,4\n", "names or data"),
        ("a,xx\n1,2\n", "Did you mean 'xx'"),
    ],
)
def test_refusals(read, content, message):
    with pytest.raises(GafcnnError, match=message):
        read(content).numbers("x")


def test_limits(read, monkeypatch, tmp_path):
    with pytest.raises(GafcnnError, match="does not exist"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(GafcnnError, match="columns; the limit"):
        read("1," * (layout.MAX_COLUMNS + 1))
    monkeypatch.setattr(content, "MAX_BYTES", 1000)
    with pytest.raises(GafcnnError, match="the limit"):
        read(CLEAN * 100)
    with pytest.raises(GafcnnError, match="unpacks to more"):
        read(gzip.compress(CLEAN.encode() * 100))


def test_names_match_loosely_unless_case_tells_them_apart(read):
    table = read("T,t,Ma\u0308rz \n1,2,3\n")
    assert [table.find(name) for name in ("T", "t", "MÄRZ")] == ["T", "t", "März"]
    assert table.has("märz") and not table.has("x")


def test_categories_agree_across_formats(read, tmp_path):
    frame = pd.DataFrame({"id": [10.0, 2.0, None], "on": [True, False, True], "day": datetime.date(2024, 1, 1)})
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    for table in (read_table(frame), read(frame.to_csv()), read(frame.to_parquet()), read_table(tmp_path / "a.xlsx")):
        codes, labels = table.categories("id")
        assert (codes.tolist(), labels) == ([1, 0, -1], ["2", "10"])
        assert table.categories("on")[1] == ["false", "true"]
        assert_array_equal(table.numbers("on"), [1, 0, 1])
    table = read("id,holiday\n007,None\n7,None\n7,Easter\n7,NA\n")
    assert table.categories("id")[1] == ["007", "7"]
    assert table.is_text("holiday") and table.categories("holiday")[0].tolist() == [1, 1, 0, -1]


def test_counters():
    rows = np.arange(50)
    counters = {"up": rows + 1, "down": rows[::-1], "shuffled": rows * 7 % 50, "filtered": rows + rows // 10}
    table = read_table(pd.DataFrame(counters | {"hour": rows % 24, "half": rows / 2, "squares": rows**2}))
    assert [column for column in table.columns if table.is_counter(column)] == list(counters)


def test_plain_csv_needs_no_heavy_imports(tmp_path):
    (tmp_path / "a.csv").write_bytes(CLEAN.encode())
    script = """
import sys
from gafcnn.data import timeline
from gafcnn.io import read, timestamps
from gafcnn.files import write_csv
table = read.read_table(sys.argv[1])
times = timestamps.parse_time(table, timestamps.find_time_columns(table), None)
timeline.build_timeline(table, times, "Temp (°C)")
write_csv(sys.argv[1], {"time": table.original("time"), "a": table.numbers("a"), "flags": ["", "=", ""]})
assert not {"pandas", "clevercsv", "python_calamine", "torch"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.csv"], check=True)


@pytest.mark.parametrize("dtype", [">i2", ">u4", ">f4", ">f8", "f2", np.longdouble])
def test_columns_of_any_byte_order_and_size(dtype):
    frame = pd.DataFrame({"x": np.array([1, 300], dtype), "t": np.array(["2024-01-01", "2024-01-02"], ">M8[s]")})
    table = read_table(frame)
    assert_array_equal(table.numbers("x"), [1, 300])
    assert table.original("t")[1].as_py() == datetime.datetime(2024, 1, 2)


def test_words_among_numbers(read):
    cells = ["1.5", "No Data", "I/O Timeout", "Bad Input", "####", "2.5"]
    assert_array_equal(read("n,x\n" + "".join(f"1,{it}\n" for it in cells)).numbers("x"), [1.5, *[NAN] * 4, 2.5])
    rows = [f"{n}.5,{n}.25\n" for n in range(20)] + ["Zero check,Span\n", "<0.5,<9\n"] + ["Purge,1.5\n"] * 60
    table = read("x,y\n" + "".join(rows))
    assert not table.is_text("x")
    with pytest.raises(GafcnnError, match=r"""line 22.*'dataset.na_values=\["Zero check","<0.5",Purge,Span\]'"""):
        table.numbers("x")


@pytest.mark.parametrize(
    "cells",
    [["0", "0", "E12", "0", "4"], ["200 OK", "404 Gone"], ["1", "1", "1", "CAL"], ["error", "fault"], ["1A", "2A"]],
)
def test_status_codes_are_categories(read, cells):
    assert read("n,x\n" + "".join(f"1.5,{it}\n" for it in cells * 5)).is_text("x")


@pytest.mark.parametrize(("encoding", "name"), [("cp932", "気温"), ("gb18030", "温度"), ("cp1251", "Поток")])
def test_other_encodings_are_named(read, encoding, name):
    content = f"n,{name}\n1,2\n".encode(encoding)
    with pytest.raises(GafcnnError, match=r"dataset\.encoding"):
        read(content).numbers(name)
    assert read(content, encoding=encoding).numbers(name) == 2
    for wrong in ("ascii", "nonsense", "hex"):
        with pytest.raises(GafcnnError, match=r"dataset\.encoding"):
            read(content, encoding=wrong)


def test_a_header_that_does_not_line_up_is_named(read):
    with pytest.raises(GafcnnError, match="Line 1 was skipped: its 2 names"):
        read("a;x\n1.5 2.5 3.5\n2.5 3.5 4.5\n").numbers("x")


def test_categoricals(read):
    frame = pd.DataFrame({"band": pd.cut([1, 7, NAN], [0, 5, 10]), "level": pd.Categorical([2.5, None, 1])})
    table = read_table(frame)
    codes, labels = table.categories("band")
    assert (codes.tolist(), labels) == ([0, 1, -1], ["(0, 5]", "(5, 10]"])
    assert_array_equal(table.numbers("level"), [2.5, NAN, 1])

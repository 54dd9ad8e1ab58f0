import csv
import io

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gafcnn.io.read import read_table
from gafcnn.io.timestamps import find_time_columns, parse_time

NAMES = ["CO(GT)", "NO", "Temperature (°C)", "Größe", "flow, in", "a;b", "=x", "it's", "T", "µ", "débit"]
LABELS = ["north", "None", "Zürich", "a, b", "x;y", 'the "old" one', "two\nlines"]
STAMPS = ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d %b %Y %H:%M"]
NUMBERS = st.one_of(st.integers(-5000, 5000), st.floats(-1e9, 1e9), st.floats(-99, 99).map(lambda x: round(x, 2)))


@settings(max_examples=70, deadline=None, derandomize=True, database=None)
@given(data=st.data())
def test_random_tables_in_random_dialects_read_back(tmp_path_factory, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    names = data.draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=4, unique=True))
    length = data.draw(st.integers(1, 8))
    # The first value shows the decimal mark, and the 13th the order of day and month.
    columns = [[0.5, *(data.draw(st.none() | NUMBERS) for _ in range(length - 1))] for _ in names]
    labels = [pick(*LABELS) for _ in range(length)]
    times = np.datetime64("2024-03-13T00:00") + np.arange(length) * np.timedelta64(7, "h")
    separator, point, missing, stamp = pick(",", ";", "\t"), pick(".", ","), pick("", "NA", "#N/A"), pick(*STAMPS)

    rows = [["time", *names, "site"]]
    for row in range(length):
        numbers = [missing if column[row] is None else repr(column[row]).replace(".", point) for column in columns]
        rows += [[times[row].item().strftime(stamp), *numbers, labels[row]], *pick([], [[]])]
    text = io.StringIO()
    line_end, quoting = pick("\n", "\r\n"), pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting)
    writer.writerows(pick([], [["Export"], []], [["Serial", "1234"]]) + rows)
    path = tmp_path_factory.getbasetemp() / "random.csv"
    path.write_bytes(text.getvalue().encode(pick("utf-8", "utf-8-sig", "utf-16", "cp1252")))

    table = read_table(path)
    assert table.columns == ["time", *names, "site"]
    for name, column in zip(names, columns, strict=True):
        assert_array_equal(table.numbers(name), np.array(column, float))
    codes, known = table.categories("site")
    assert [known[code] for code in codes] == labels
    assert_array_equal(parse_time(table, find_time_columns(table), None).instants.view("M8[ns]"), times)

"""Files as people save them. Each form is read both whole and as a large file is, in blocks."""

import datetime
import gzip
import unicodedata

import polars as pl
import pytest
import xlsxwriter
from agreement import assert_close, assert_same_table, refusal

from abline import lm, read
from abline.sources.text import delimited

FORMULA = "size ~ coût + town + open + day"
DAYS = [datetime.date(2024, 1, 25) + datetime.timedelta(k * k % 211) for k in range(160)]
CLEAN = pl.DataFrame(
    {
        "town": [["Zürich", "None", "New York"][k * k % 7 % 3] for k in range(160)],
        "size": [k * 37 % 101 / 8 for k in range(160)],
        "coût": [(k * 53 % 97 - 20) * 62.5 for k in range(160)],
        "open": [k % 5 < 2 for k in range(160)],
        "day": DAYS,
    }
)


@pytest.fixture(params=["whole", "in blocks"])
def saved(request, tmp_path, monkeypatch):
    if request.param == "in blocks":
        monkeypatch.setattr(delimited, "_HEAD_BYTES", 1024)
        monkeypatch.setattr(delimited, "_CHUNK_BYTES", 1500)

    def save(content, encoding="utf-8"):
        (tmp_path / "data.csv").write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return tmp_path / "data.csv"

    return save


def text(separator=",", number=str, day=str, logical=str, cell=str, end="\n", header=CLEAN.columns):
    def joined(fields):
        return separator.join(cell(f'"{field}"' if separator[0] in field else field) for field in fields) + end

    rows = (
        [town, number(size), number(cost), logical(is_open), day(date)]
        for town, size, cost, is_open, date in CLEAN.rows()
    )
    return joined(header) + "".join(map(joined, rows))


def numbered(header):
    first, *rows = text().splitlines()
    return "\n".join([header + first, *(f'"{k}",{row}' for k, row in enumerate(rows))])


FORMS = {
    "semicolons and decimal commas": text(";", lambda value: str(value).replace(".", ",")),
    "quoted decimal commas": text(",", lambda value: str(value).replace(".", ",")),
    "tabs and CRLF": text("\t", end="\r\n"),
    "bars and CR": text("|", end="\r"),
    "aligned": text("  ", cell=lambda field: field.rjust(12)),
    "spaces around": text(cell=lambda field: f" {field} "),
    "all quoted": text(", ", cell=lambda field: f'"{field}"'),
    "trailing separators": text(end=",\n"),
    "BOM": "\ufeff" + text(),
    "UTF-16": text("\t").encode("utf-16"),
    "Windows-1252": text(";").encode("cp1252"),
    "decomposed accents": unicodedata.normalize("NFD", text()),
    "stated separator": "sep=;\n" + text(";"),
    "title lines": "Shops, by town,,,\n# exported today\n\n" + text(),
    "blank rows": text().replace("-26\n", "-26\n\n,,,,\n") + "\n\n",
    "total row": text() + "Total,999,999,,\n",
    "row names": numbered('"",'),
    "short header": numbered(""),
    "thousands": text(number=lambda value: f"{value:,.3f}"),
    "thousands with points": text(";", lambda value: f"{value:,.3f}".translate(str.maketrans(",.", ".,"))),
    "thousands with spaces": text(";", lambda value: f"{value:,}".replace(",", "\u202f")),
    "currency": text(number=lambda value: f"${value:,.3f}" if value >= 0 else f"(${-value:,.3f})"),
    "Unicode minus": text(number=lambda value: f"{value} €".replace("-", "\u2212")),
    "percent": text(number=lambda value: f"{value}%"),
    "logicals in any case": text(logical=lambda value: "TRUE" if value else "false"),
    "day first": text(day=lambda date: f"{date:%d/%m/%Y}"),
    "month first": text(day=lambda date: f"{date.month}/{date.day}/{date:%y}"),
    "dates with points": text(day=lambda date: f"{date:%d.%m.%Y}"),
    "month names": text(day=lambda date: f"{date:%b %d, %Y}" if date.day % 2 else f"{date:%d-%B-%Y}"),
}


@pytest.mark.parametrize("form", FORMS)
def test_same_as_a_clean_file(saved, form):
    fit, expected = lm(FORMULA, saved(FORMS[form])), lm(FORMULA, CLEAN)
    assert_same_table(fit.tidy(), expected.tidy())
    assert_close(fit.residuals(), expected.residuals())


@pytest.mark.parametrize("form", ["row names", "short header", "trailing separators"])
def test_dot_leaves_out_unnamed_columns(saved, form):
    assert list(lm("size ~ .", saved(FORMS[form])).coef) == list(lm("size ~ .", CLEAN).coef)


@pytest.mark.parametrize(
    ("form", "note"), [("percent", "12% is read as 12"), ("total row", "total"), ("blank rows", "Blank rows skipped")]
)
def test_the_summary_says_how_the_file_was_read(saved, form, note):
    assert note in str(lm(FORMULA, saved(FORMS[form])).summary())


def ending_with(*rows, header="y,x,note"):
    """Odd rows come after 300 ordinary ones, the first of them on line 302."""
    return "\n".join([header, *(f"{k * k % 17},{k},fine" for k in range(300)), *rows, "5,5,fine\n"])


def test_missing_marks_are_counted_and_named(saved):
    marks = ["", "NA", "N/A", "#N/A", "NaN", "null", "?", ".", "-", "***", "?"]
    summary = " ".join(str(lm("y ~ x", saved(ending_with(*(f"1,{mark},a" for mark in marks)))).summary()).split())
    assert "(11 observations deleted" in summary
    assert all(words in summary for words in ["'?' (2)", "'***' (1)", "'#N/A' (1)", "'NaN' (1)"])


@pytest.mark.parametrize(
    "row", ["2,0.5,a", '2,"0,5",a', "2,5e-1,a", '2,0.5,5" nail', '2,0.5,"two\nlines"', "2, 0.5 ,é"]
)
def test_a_late_change_of_form_is_read_rightly(saved, row):
    expected = lm("y ~ x", {"y": [k * k % 17 for k in range(300)] + [2, 5], "x": [*range(300), 0.5, 5]})
    for encoding in "utf-8", "cp1252":
        assert_same_table(lm("y ~ x", saved(ending_with(row), encoding)).tidy(), expected.tidy())


@pytest.mark.parametrize(
    ("content", "words", "options", "rows"),
    [
        (ending_with("1,4O,a"), ["'x'", "'4O'", "line 302"], {"missing": "4O"}, 301),
        (ending_with("1,2"), ["Line 302", "2 fields", "ragged"], {"ragged": "pad"}, 302),
        (ending_with("1,2,5,a"), ["Line 302", "4 fields"], {"ragged": "skip"}, 301),
        (ending_with("1,2,5,a", "1,2"), ["Line 302"], {"ragged": "skip"}, 301),
        (ending_with('1,"1,234",a'), ["'1,234'", "line 302", "decimal="], {"decimal": "."}, 302),
        (ending_with('1,"1,5",a', "1,1.5,a"), ["mixes decimal marks"], {"missing": ["1,5"]}, 302),
        (ending_with("1,5%,a"), ["mixes units"], {"missing": ["5%"]}, 301),
        (ending_with(header="y,x,x"), ["'x' is duplicated"], {"names": ["y", "x", "z"], "skip": 1}, 301),
        ("1,2\n2,4\n3,5\n", ["no header", "names="], {"names": ["y", "x"]}, 3),
        (
            "y,x\n1,01/02/2024\n2,03/04/2024\n4,05/06/2024\n",
            ["01/02/2024", "date_format"],
            {"date_format": "%m/%d/%Y"},
            3,
        ),
        ("y,x\n1,2024-02-01\n2,2024-02-30\n4,2024-02-03\n", ["2024-02-30", "line 3"], {"missing": "2024-02-30"}, 2),
        ("y~x\n1~2\n2~4\n3~5\n", ["no column 'y'"], {"separator": "~"}, 3),
        ("y,x\n1,2\n2,4\n3,5\n".encode("utf-16-le"), ["binary", "encoding="], {"encoding": "utf-16-le"}, 3),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_ambiguity_is_named_and_an_option_settles_it(saved, content, words, options, rows):
    with refusal(*words):
        lm("y ~ x", saved(content))
    assert lm("y ~ x", read(saved(content), **options)).glance()["nobs"][0] == rows


def test_a_numeric_missing_mark(saved):
    assert lm("y ~ x", read(saved(ending_with("1,-999,a", "1,-999.0,a")), missing=-999)).glance()["nobs"][0] == 301


def test_levels_that_differ_in_case(saved):
    path = saved(ending_with("1,2,Fine", "1,2,poor"))
    with refusal("'fine' and 'Fine'", "tolower(note)", "factor(note)"):
        lm("y ~ note", path)
    assert len(lm("y ~ tolower(note)", path).coef) == 2
    assert len(lm("y ~ factor(note)", path).coef) == 3


@pytest.mark.parametrize("spelling", ["fine.", "ｆｉｎｅ"])
def test_levels_that_differ_in_spelling(saved, spelling):
    with refusal(f"'fine' and '{spelling}'", "factor(note)"):
        lm("y ~ note", saved(ending_with(f"1,2,{spelling}")))


def test_factor_takes_text_as_it_stands(saved):
    assert {"factor(x)4O", "factor(x)007", "factor(x)7"} < set(
        lm("y ~ factor(x)", saved(ending_with("1,4O,a", "1,007,a"))).coef
    )
    assert list(lm("y ~ factor(x)", saved(ending_with())).coef)[1:4] == ["factor(x)1", "factor(x)2", "factor(x)3"]


def test_a_late_leading_zero_is_not_lost(saved):
    assert "factor(x)007" in lm("y ~ factor(x)", saved(ending_with("1,007,a"))).coef


def test_a_clean_file_is_parsed_once(tmp_path, monkeypatch):
    pl.concat([CLEAN] * 300).write_csv(tmp_path / "data.csv")
    passes, blocks = [], delimited.DelimitedFile._blocks
    monkeypatch.setattr(delimited.DelimitedFile, "_blocks", lambda table: passes.append(1) or blocks(table))
    lm(FORMULA, tmp_path / "data.csv").tidy()
    assert len(passes) == 1


def test_predictions_line_up_with_blank_rows(saved):
    fit = lm("size ~ coût", CLEAN)
    for content in ("coût\n1\n\n3\n", "coût,z\n1,a\n,\n3,b\n"):
        assert fit.predict(saved(content))["fit"].is_null().to_list() == [False, True, False]


@pytest.mark.parametrize("copies", [1, 8])
def test_workbook(tmp_path, copies):
    data = pl.concat([CLEAN] * copies).with_columns(pl.col("size") / 3e7)
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("About").write("A1", "Notes")
        data.write_excel(book, sheet := book.add_worksheet("Shops"), position="B3")
        sheet.write("A1", "Shops by town")
    for sheet in "Shops", 2:
        assert_same_table(
            lm(FORMULA, read(tmp_path / "book.xlsx", sheet=sheet)).tidy(), lm(FORMULA, data).tidy(), 1e-13
        )
    with refusal("'About', 'Shops'", "sheet="):
        lm(FORMULA, tmp_path / "book.xlsx")


def test_json_lines_with_text_for_numbers(saved):
    path = saved('{"y": 1, "x": 1}\n{"y": 3, "x": "2"}\n\n{"y": 2, "x": "?"}\n{"x": 4, "y": 7.0, "z": [1]}\n')
    assert_close(lm("y ~ x", path).coef.values(), [-1, 2])


@pytest.mark.parametrize("kind", ["empty", "header only", "binary", "csv.gz", "parquet", "ipc", "excel"])
def test_unreadable_files_end_with_one_line(saved, tmp_path, kind):
    content = {
        "empty": b"",
        "header only": b"y,x\n",
        "binary": bytes(range(256)) * 9,
        "csv.gz": gzip.compress(ending_with().encode())[:-30],
    }.get(kind)
    if content is None:
        getattr(CLEAN, f"write_{kind}")(tmp_path / "whole.xlsx")
        content = (tmp_path / "whole.xlsx").read_bytes()[:-300]
    with refusal() as error:
        lm("y ~ x", saved(content))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("rows", [['1,2,"big one', "3,4,a"], ['1,2,"Hello', "3,4,a", '5,6,bye"']])
def test_an_open_quote_does_not_swallow_rows(saved, rows):
    with refusal("quote on line 302"):
        lm("y ~ x", saved(ending_with(*rows)))


@pytest.mark.parametrize(
    "content",
    [
        "# y x z\n1 1 9\n3 2 5\n7 4 6\n",
        "# y,x\n1,1\n3,2\n# a remark, with a comma, or two\n7,4\n",
        "Growth of y with x\ny x\n1 1\n3 2\n7 4\n",
        "y,x,z\n1,1,9,\n3,2,5,\n7,4,6,remark\n",
        'y,x,answers\n1.468,1.234,"1,2"\n3,2,"2,5"\n7,4,"1,3"\n',
        'y,x\n2.899,1.450\n"2.001,0","1.001,0"\n7,4\n',
        "y,x\n1,1 kg\n3,2 kg\n7,4 kg\n",
        '\ufeff{"y": 1, "x": 1, "z": NaN}\n{"y": 3, "x": 2, "z": {"a": 1}}\n{"y": 7, "x": 4, "z": 2}\n',
    ],
)
def test_small_oddities(saved, content):
    assert_close(lm("y ~ x", saved(content)).coef.values(), [-1, 2])


def test_large_json_lines(saved):
    lines = "".join(f'{{"y": {2 * k - 1}, "x": {k}, "z": "a"}}\n' for k in range(1500))
    for content in lines, lines + '{"y": 3, "x": NaN}\n':
        assert_close(lm("y ~ x", saved(gzip.compress(content.encode()))).coef.values(), [-1, 2])


@pytest.mark.parametrize(
    ("content", "said"),
    [("y;x\n1;1.200\n2;950\n4;2.300\n", "point could be"), ("y,x\n1,24-01-15\n2,24-02-20\n", "first or last")],
)
def test_more_that_is_never_guessed(saved, content, said):
    with refusal(said):
        lm("y ~ x", saved(content))


def test_a_missing_mark_with_a_decimal_comma(saved):
    path = saved("y;x\n" + "2;1,5\n4;2,5\n" * 200 + "3;-99,9\n")
    assert_close(lm("y ~ x", read(path, missing="-99,9")).coef.values(), [-1, 2])


@pytest.mark.parametrize(
    ("training", "new"),
    [
        (["1.200", "950", "2,5"], "1.200"),
        (["01/02/2024", "13/02/2024", "20/02/2024"], "01/02/2024"),
        (["1.0", "A", "B"], "1.0"),
    ],
)
def test_new_data_is_read_as_the_training_data_was(saved, training, new):
    fit = lm("y ~ x", saved("x;y\n" + "".join(f"{cell};{k * k}\n" for k, cell in enumerate(training))))
    expected = fit.fitted()[:1]
    assert_close(fit.predict(saved(f"x\n{new}\n"))["fit"], expected)


def test_new_data_in_another_unit_is_refused(saved):
    fit = lm("y ~ x", saved("x,y\n10%,1\n20%,3\n30%,4\n"))
    with refusal("was in %"):
        fit.predict(saved("x\n0.1\n"))


def test_augment_passes_other_columns_through(tmp_path):
    (tmp_path / "a.csv").write_text(
        "y,x,note,note,at\n1,1,1.2.10,+4412345678,2024-01-01T10:00:00+02:00\n3,2,1.3.10,a,\n"
    )
    (tmp_path / "b.dat").write_text("y,x,late\n4,4,007\n")
    (tmp_path / "README.txt").write_text("Notes on it.")
    rows = lm("y ~ x", tmp_path).augment().select("note", "note_", "at", "late").rows()
    assert rows[::2] == [("1.2.10", "+4412345678", "2024-01-01T10:00:00+02:00", None), (None, None, None, "007")]


def test_only_folders_below_the_path_are_columns(tmp_path):
    for key in "1", "b":
        (tmp_path / "size=5" / f"k={key}").mkdir(parents=True)
        CLEAN.to_pandas().rename_axis("id").iloc[[1, 5, 2, 9]].to_parquet(
            tmp_path / "size=5" / f"k={key}" / "part.parquet", index=True
        )
    assert list(lm("size ~ . - town - day - open", tmp_path / "size=5").coef) == ["(Intercept)", "coût", "kb"]
    assert list(lm("size ~ . - town - day - open", tmp_path / "size=5/k=1/part.parquet").coef) == [
        "(Intercept)",
        "coût",
    ]


def test_durations_in_a_workbook_are_seconds(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["x", 0, 0.5, 1.25], book.add_format({"num_format": "[h]:mm"}))
        sheet.write_column("B1", ["y", 1, 43_201, 108_001])
    assert_close(lm("y ~ x", tmp_path / "book.xlsx").coef.values(), [1, 1])

"""Each column is taken for what it is, and the user can overrule that."""

import csv
import io
import zipfile
from pathlib import Path

import hypothesis
import numpy as np
import openpyxl
import pytest
from hypothesis import strategies as st

from hrt_jax.errors import InputError
from hrt_jax.semantics.attributes import describe_by_table
from hrt_jax.semantics.tables.table import read_class_table
from hrt_jax.semantics.tables.transform import Transform

FIXTURES = Path(__file__).parents[1] / "fixtures"
NAMES = ["ash", "elm", "fir", "oak", "yew"]
seeded = hypothesis.settings(
    derandomize=True, database=None, deadline=None, max_examples=60
)


def described(path, seen=4, **options):
    table = read_class_table(path, **options)
    rows = range(len(table.names))
    return describe_by_table(
        table, table.names, rows, np.array(rows) < seen, text_dim=2
    )


def by_name(found):
    vectors, attributes = found
    return dict(
        zip(attributes.names, vectors.T.astype(float).round(2).tolist(), strict=True)
    )


@pytest.fixture
def write(tmp_path):
    def write(title, cells):
        """A table of five trees, with this column beside one of ages."""
        ages = [10, 50, 30, 20, 40]
        rows = [
            ("class", title, "age"),
            *zip(NAMES, cells.split("|"), ages, strict=True),
        ]
        with (path := tmp_path / "classes.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        return path

    return write


@pytest.mark.parametrize(
    ("title", "cells", "kind", "expected"),
    [
        ("a", "2|-9999|6|4|-999.0", "number", [0, 0.5, 1, 0.5, 0.5]),
        ("a", "2 m|-999|6 m|4 m|3 m", "number", [0, 0.5, 1, 0.5, 0.25]),
        ("a", "2|\u2014|6|4|--", "number", [0, 0.5, 1, 0.5, 0.5]),
        ("a", "[1, 3]|[5,7]|[4]|[2.5, 3.5]|5", "number", [0, 1, 0.5, 0.25, 0.75]),
        ("a", "1 m|300 cm|2000 mm|0.0015 km|2.5 m", "number", [0, 1, 0.5, 0.25, 0.75]),
        ("a", "0 °C|212 °F|50 °C|25 °C|32 °F", "number", [0, 1, 0.5, 0.25, 0]),
        ("a (g)", "1000|3 kg|2000|1500|2500", "number", [0, 1, 0.5, 0.25, 0.75]),
        ("index", "1.1|1.5|1.3|1.2|1.4", "number", [0, 1, 0.5, 0.25, 0.75]),
        ("ID (mm)", "1.1|1.5|1.3|1.2|1.4", "number", [0, 1, 0.5, 0.25, 0.75]),
        ("Face ID", "yes|no|no|no|yes", "yes or no", [1, 0, 0, 0, 1]),
        ("a", "-10 to -2|2|-2|<NA>|0", "number", [0, 1, 0.5, 0.5, 0.75]),
        ("a", "-|++|+|+|-", "ordered words", [0, 1, 0.5, 0.5, 0]),
        ("humid", "1|5|3|2|4", "number", [0, 1, 0.5, 0.25, 0.75]),
        ("id [number]", "1|5|3|2|4", "number", [0, 1, 0.5, 0.25, 0.75]),
        ("a [number]", "-999|1|-499|1|1", "number", [0, 1, 0.5, 1, 1]),
        ("a", "x||X||?", "yes or no", [1, 0, 1, 0, 0.5]),
        ("a", "+|-|+|-|-", "yes or no", [1, 0, 1, 0, 0]),
        ("a", "✓|✓|||", "yes or no", [1, 1, 0, 0, 0]),
        ("a", "yes|no||no|yes", "yes or no", [1, 0, 0.33, 0, 1]),
        ("a", "1|0|?|0|1", "yes or no", [1, 0, 0.33, 0, 1]),
        ("a [blank=no]", "1|0||0|1", "yes or no", [1, 0, 0, 0, 1]),
        ("a [Yes/No]", "1|0||0|1", "yes or no", [1, 0, 0.33, 0, 1]),
        (
            "a",
            "short|long|medium|medium to long|very long",
            "ordered words",
            [0, 1, 0.5, 0.75, 1.46],
        ),
        ("a [ordered]", "low|high|medium|low|-", "ordered words", [0, 1, 0.5, 0, 0.38]),
        (
            "a [ordered: bud < leaf < log]",
            "bud|Log|leaf|bud/leaf|log",
            "ordered words",
            [0, 1, 0.5, 0.25, 1],
        ),
    ],
)
def test_columns_of_one_attribute(write, title, cells, kind, expected):
    found = described(write(title, cells))
    assert found[1].roles[1].kind == kind
    assert next(iter(by_name(found).values())) == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            "red and grey|red|gray|grey & red|Grey with red",
            {"grey": [1, 0, 1, 1, 1], "red": [1, 1, 0, 1, 1]},
        ),
        (
            "['a b', 'c']|['c']|{a b}|[c]|[]",
            {"a b": [1, 0, 1, 0, 0.5], "c": [1, 1, 0, 1, 0.75]},
        ),
        (
            "red|blue|red|blue|bright red",
            {"blue": [0, 1, 0, 1, 0], "red": [1, 0, 1, 0, 1]},
        ),
        (
            "red|blue|red|blue|bluish-red",
            {"blue": [0, 1, 0, 1, 1], "red": [1, 0, 1, 0, 1]},
        ),
        (
            "red|blue|red|blue|not red",
            {"blue": [0, 1, 0, 1, 0], "red": [1, 0, 1, 0, 0]},
        ),
        (
            "cone|hook|cone|-|long hook",
            {"cone": [1, 0, 1, 0.67, 0], "hook": [0, 1, 0, 0.33, 1]},
        ),
        (
            "hairy|bare|hairy|bare|very hairy",
            {"bare": [0, 1, 0, 1, 0], "hairy": [1, 0, 1, 0, 1.46]},
        ),
        (
            "small|large|small|large|large",
            {"large": [0, 1, 0, 1, 1], "small": [1, 0, 1, 0, 0]},
        ),
        (
            "n|y|g|n|y",
            {"g": [0, 0, 1, 0, 0], "n": [1, 0, 0, 1, 0], "y": [0, 1, 0, 0, 1]},
        ),
    ],
)
def test_words_share_what_they_mean(write, cells, expected):
    found = by_name(described(write("a", cells)))
    del found["age"]
    assert found == {f"a: {word}": values for word, values in expected.items()}


@pytest.mark.parametrize(
    "cell", ["lacks red", "red-free", "red absent", "not red or blue"]
)
def test_a_denied_word_does_not_count(write, cell):
    found = by_name(described(write("a", f"red|blue|red|blue|{cell}")))
    assert (found["a: red"][-1], found["a: blue"][-1]) == (0, 0)


def test_a_long_table_as_r_writes_it(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        ",family,species,trait,value,unit,split\n"
        "1,A,ash,mass,1,kg,seen\n2,A,ash,hairy,yes,NA,\n"
        "3,A,elm,mass,3000,g,seen\n4,A,elm,hairy,no,-,\n"
        "5,A,fir,mass,NA,g,unseen\n6,A,fir,hairy,no,NA,\n"
    )
    assert read_class_table(path).is_unseen == (False, False, True)
    assert by_name(described(path)) == {"mass": [0, 1, 0.5], "hairy": [1, 0, 0]}


def test_a_transposed_table_may_group_its_traits_and_give_units(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "trait,group,unit,ash,elm\nlength,leaf,mm,1,3\n"
    )
    assert by_name(described(path)) == {"length (mm)": [0, 1]}


@pytest.mark.parametrize(
    ("title", "cells", "why"),
    [
        ("TreeID", "7|8|9|10|11", "numbers the rows"),
        ("index", "0|1|2|3|4", "numbers the rows"),
        ("seen on", "2020-01-02|3.4.2021|5/6/20 10:15|1-Jan-2020|", "dates"),
        ("taxon", "Aa bb|Aa cc|Dd|Dd ee|Ff gg", "free text"),
        ("German name", "Esche|Ulme|Tanne|Eiche|Eibe", "another name"),
        ("a [skip]", "1|2;3|x|4|5", "[skip]"),
        ("a", "3|3|3|3|4", "the same for all seen"),
    ],
)
def test_skipped_columns_say_why(write, title, cells, why):
    attributes = described(write(title, cells))[1]
    assert attributes.names == ("age",)
    assert attributes.roles[1].kind == "skipped"
    assert why in attributes.roles[1].why


@pytest.mark.parametrize(
    ("cells", "message", "role"),
    [
        ("1|0||0|1", "may mean no, or unknown", "blank=no"),
        ("3|999|5|4|6", "'999' may be a number, or a code", "number"),
        ("3|-99|5|4|6", "'-99' may be a number, or a code", "number"),
        ("-400|-999|5|4|6", "'-999' may be a number, or a code", "number"),
        ("3;4|5|6;7|5|6", r"'3;4' is not a number.*also in row 4", "words"),
    ],
)
def test_the_message_for_two_readings_spells_out_a_fix(write, cells, message, role):
    with pytest.raises(InputError, match=rf"{message}.*`a \[{role}\]`"):
        described(write("a", cells))
    assert described(write(f"a [{role}]", cells))[1].names[0].startswith("a")


def test_a_title_can_name_the_names_the_split_and_a_description(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "class,tree [name],g [split],looks [description],met [words]\n"
        "1,ash,seen,tall,seen\n2,elm,unseen,wide,unseen\n"
    )
    table = read_class_table(path)
    assert (table.names, table.is_unseen) == (("ash", "elm"), (False, True))
    assert table.descriptions == ("tall", "wide")
    assert [column.name for column in table.columns] == ["class", "met"]


def test_the_column_that_matches_the_folders_names_the_classes(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "no,a,b,c\n1,x,ash,Aa\n2,x,elm,Bb\n3,y,fir,Cc\n"
    )
    for folders, names in [(["Bb", "aa"], "Aa"), (["001", "002"], "1"), ([], "ash")]:
        assert read_class_table(path, classes=folders).names[0] == names


@pytest.mark.parametrize("name", ["table.xls", "table.ods"])
def test_other_workbooks(name):
    assert by_name(described(FIXTURES / name)) == {
        "red wing": [1, 0, 0],
        "length": [0, 1, 0.5],
    }


def test_a_merged_cell_in_ods_holds_for_all_that_it_covers(tmp_path):
    def cell(text, more=""):
        return (
            f'<table:table-cell office:value-type="string" {more}>'
            f"<text:p>{text}</text:p></table:table-cell>"
        )

    covered = "<table:covered-table-cell/>"
    twice = 'table:number-columns-repeated="2"'
    rows = [
        [*map(cell, ["class", "back", "wing", "split"])],
        [cell("ash"), cell("red", 'table:number-columns-spanned="2"'), covered],
        [cell("elm"), cell("blue", twice), cell("seen")],
        [
            cell("fir"),
            cell("red", twice),
            cell("unseen", 'table:number-rows-spanned="2"'),
        ],
        [cell("oak"), cell("blue", twice), covered],
    ]
    body = '<table:table-row table:number-rows-repeated="2"><table:table-cell/>'
    body += "".join(f"</table:table-row><table:table-row>{''.join(x)}" for x in rows)
    spaces = " ".join(
        f'xmlns:{x}="urn:oasis:names:tc:opendocument:xmlns:{x}:1.0"'
        for x in ("office", "table", "text")
    )
    content = (
        f"<office:document-content {spaces}><office:body><office:spreadsheet>"
        f'<table:table table:name="a">{body}</table:table-row></table:table>'
        "</office:spreadsheet></office:body></office:document-content>"
    )
    with (
        zipfile.ZipFile(FIXTURES / "table.ods") as old,
        zipfile.ZipFile(path := tmp_path / "merged.ods", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, content if name == "content.xml" else old.read(name))
    assert read_class_table(path).is_unseen == (None, False, True, True)
    assert by_name(described(path))["wing: red"] == [1, 0, 1, 0]


def test_a_far_cell_costs_nothing_if_empty_and_is_refused_if_filled(tmp_path):
    book = openpyxl.Workbook()
    for row in [("class", "a"), ("ash", 1), ("elm", 3)]:
        book.active.append(row)
    book.save(near := tmp_path / "near.xlsx")

    def with_cell(cell):
        with (
            zipfile.ZipFile(near) as old,
            zipfile.ZipFile(path := tmp_path / "far.xlsx", "w") as new,
        ):
            row = f'<row r="1048576">{cell}</row></sheetData>'.encode()
            for name in old.namelist():
                new.writestr(name, old.read(name).replace(b"</sheetData>", row))
        return path

    assert by_name(described(with_cell('<c r="XFD1048576" s="0"/>'))) == {"a": [0, 1]}
    with pytest.raises(InputError, match="above the limit"):
        described(with_cell('<c r="XFD1048576"><v>1</v></c>'))


def test_new_rows_are_read_by_the_rules_of_their_run(write, tmp_path):
    def embed(arrays, cell):
        (path := tmp_path / "new.csv").write_text(f"class,a,age\nbay,{cell},10\n")
        transform = Transform.from_arrays(arrays)
        vectors = transform.apply(transform.read(read_class_table(path)))
        return vectors[0, :-1].astype(float).round(2).tolist()

    def stored(title, cells):
        return described(write(title, cells))[1].transform.to_arrays()

    assert embed(stored("a", "x||x||"), "") == [0]
    assert embed(stored("a [ordered: p < q < r]", "p|q|r|p|p"), "q") == [0.5]
    for cells, new, now, in_release_030 in [
        ("red|blue|red|blue|red", "red and blue", [1, 1], [0, 0]),
        ("1|3|1|3|1", "-999", [0.5], [-1]),
    ]:
        arrays = stored("a", cells)
        assert embed(arrays, new) == now
        del arrays["scales.rule"]
        assert embed(arrays, new) == in_release_030


def two_header_rows(header, *rows):
    groups, titles = zip(*(title.split() for title in header[1:]), strict=True)
    above = [x if x not in groups[:i] else "" for i, x in enumerate(groups)]
    return [["class", *above], ["", *titles], *rows]


LAYOUTS = {
    "plain": lambda *rows: rows,
    "transposed": lambda *rows: list(zip(*rows, strict=True)),
    "two header rows": two_header_rows,
    "with row numbers": lambda *rows: [[i or "id", *x] for i, x in enumerate(rows)],
    "names last": lambda *rows: [
        [*x[1:], x[0] if i else "tree"] for i, x in enumerate(rows)
    ],
    "long": lambda header, *rows: [
        ["class", "trait", "value"],
        *([x[0], *pair] for x in rows for pair in zip(header[1:], x[1:], strict=True)),
    ],
}


@seeded
@hypothesis.given(
    st.integers(0, 2**32 - 1),
    st.sampled_from(list(LAYOUTS)),
    st.sampled_from(["utf-8", "utf-16", "cp1252", "xlsx"]),
    st.sampled_from([("", "x"), ("no", "yes"), (0, 1)]),
    st.sampled_from(["{}, {}", "{} and {}", "[{}, {}]", "['{}', '{}']", "{}/{}"]),
    st.sampled_from(["?", "-", -999, "NA"]),
    st.booleans(),
)
def test_a_table_gives_the_same_vectors_in_any_form(
    tmp_path_factory, seed, layout, encoding, flags, pair, unknown, mixes_units
):
    rng, names = np.random.default_rng(seed), ["frêne", "Föhre", "elm", "oak", "yew"]
    sizes = rng.choice(np.arange(1, 90), 4, replace=False)
    hairs = rng.permutation([0, 1, 1, 0, 1])
    colours = rng.permutation([[0, 1], [1, 2], [0, 2], [0, 1], [1, 2]])
    lengths = [f"{x * 10} mm" if mixes_units and x % 2 else f"{x} cm" for x in sizes]
    rows = zip(
        names,
        [*lengths, unknown],
        (flags[x] for x in hairs),
        (pair.format(*np.array(["blue", "green", "red"])[x]) for x in colours),
        strict=True,
    )
    rows = LAYOUTS[layout](["class", "leaf length", "leaf hairs", "bark colour"], *rows)
    path = tmp_path_factory.getbasetemp() / "any-form"
    if encoding == "xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(list(row))
        book.save(path)
    else:
        csv.writer(text := io.StringIO()).writerows(rows)
        path.write_bytes(text.getvalue().encode(encoding))
    vectors, _ = described(path, seen=5, classes=names)
    scaled = (np.append(sizes, sizes.mean()) - sizes.min()) / np.ptp(sizes)
    expected = np.c_[scaled, hairs, np.eye(3)[colours].sum(axis=1)]
    np.testing.assert_allclose(vectors, expected, atol=1e-5)

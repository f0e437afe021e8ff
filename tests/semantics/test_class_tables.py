"""A table as people save it gives the clean one's vectors, or names its fault."""

import csv
import datetime
import io
import unicodedata
import weakref

import numpy as np
import openpyxl
import pytest

from hrt_jax.errors import InputError
from hrt_jax.semantics import descriptions
from hrt_jax.semantics.attributes import describe_by_table
from hrt_jax.semantics.names import name_key
from hrt_jax.semantics.tables import lines, table
from hrt_jax.semantics.tables.cells import read_cell
from hrt_jax.semantics.tables.table import read_class_table
from hrt_jax.semantics.tables.transform import Transform

CLEAN = """class,split,red wing,length,bill,share
Auk,seen,yes,100.5,hooked,0.25
Blue Jay,seen,no,1300.5,cone,0.5
Crow,unseen,yes,400.5,cone,0.375
Éider,seen,no,700.5,hooked,0.75
"""
NAMES = ("red wing", "length", "bill: cone", "bill: hooked", "share")
VECTORS = [[1, 0, 0, 1, 0], [0, 1, 1, 0, 0.5], [1, 0.25, 1, 0, 0.25], [0, 0.5, 0, 1, 1]]
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "classes.csv"
        if isinstance(content, openpyxl.Workbook):
            content.save(path := path.with_suffix(".xlsx"))
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_class_table(path)

    return read


def describe(classes):
    is_seen = np.array([not x for x in classes.is_unseen])
    rows = range(len(is_seen))
    return describe_by_table(classes, classes.names, rows, is_seen, text_dim=8)


def vectors(classes):
    return describe(classes)[0].tolist()


def attributes(classes):
    return describe(classes)[1]


def assert_clean(classes):
    assert [name_key(x) for x in classes.names] == ["auk", "bluejay", "crow", "eider"]
    assert classes.is_unseen == (False, False, True, False)
    assert tuple(x.lower() for x in attributes(classes).names) == NAMES
    assert vectors(classes) == VECTORS


def edited(text, **changes):
    for old, new in changes.items():
        text = text.replace(old, new)
    return text


def each_line(edit, text=CLEAN):
    return "".join(f"{edit(i, x)}\n" for i, x in enumerate(text.splitlines()))


def workbook():
    book = openpyxl.Workbook()
    for row in csv.reader(io.StringIO(CLEAN)):
        flags = {"yes": True, "no": False}
        book.active.append(
            [float(x) if x[0].isdigit() else flags.get(x, x) for x in row]
        )
    return book


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1300", "1.300"),
    "thousands spaces": SEMICOLONS.replace("1300", "1\xa0300"),
    "thousands commas": CLEAN.replace("1300.5", '"1,300.5"'),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "Excel's ordinary CSV": SEMICOLONS.encode("cp1252"),
    "Windows lines": CLEAN.replace("\n", "\r\n"),
    "Mac lines": CLEAN.replace("\n", "\r"),
    "title": "Birds,,,,,\n,,,,,\n" + CLEAN,
    "title with commas": "Birds, 2020\nBy us, for you\n" + SEMICOLONS.replace(".", ","),
    "separator line": "sep=;\n" + SEMICOLONS,
    "group names": ",,Looks,,,Other\n" + CLEAN,
    "empty rows": CLEAN.replace("\nCrow", "\n,,,,,\n \nCrow") + ",,\n",
    "empty columns": each_line(lambda _, x: f",{x},,"),
    "spaces": CLEAN.replace(",", " , "),
    "capitals": CLEAN.upper(),
    "split accents": unicodedata.normalize("NFD", CLEAN),
    "other header": CLEAN.replace("class", "species"),
    "no first header": CLEAN.replace("class", ""),
    "row numbers": each_line(lambda i, x: f"{i or ''},{x}"),
    "ids": each_line(lambda i, x: f"{i or 'ID'},{x}"),
    "constant column": each_line(lambda i, x: f"{x},{'ok' if i else 'checked'}"),
    "true and false": edited(CLEAN, yes="TRUE", no="False"),
    "ones and zeros": edited(CLEAN, yes="1", no="0.0"),
    "train and test": edited(CLEAN, unseen="test", seen="train"),
    "three sets": edited(CLEAN, split="set", unseen="Test", seen="train").replace(
        "Jay,train", "Jay,val"
    ),
    "base and novel": edited(CLEAN, split="set", unseen="novel", seen="base"),
    "units": CLEAN.replace(".5,", ".5 mm,"),
    "percentages": edited(
        CLEAN, **{",0.25": ",25%", ",0.5": ",50 %", ",0.375": ",37.5%", ",0.75": ",75%"}
    ),
    "ranges": edited(CLEAN, **{"100.5": "100-101", "400.5": "400.25 to 400.75"}),
    "ranges of percentages": edited(
        CLEAN,
        **{
            ",0.25": ",20\u201330%",
            ",0.5": ",50%",
            ",0.375": ",37.5%",
            ",0.75": ",75%-75%",
        },
    ),
    "other name for split": CLEAN.replace("split", "seen/unseen"),
    "remarks": each_line(lambda i, x: f"{x},{f'check{i % 2}' if i else 'Notes'}"),
    "Latin names": each_line(
        lambda i, x: f"{x},{f'Avis {chr(97 + i)}' if i else 'latin'}"
    ),
    "repeated header": CLEAN.replace("Crow", CLEAN.split("Auk")[0] + "Crow"),
    "description above": "Title:,a,b,c\nDescription:,a,b,c\n" + CLEAN,
    "title above another header": "Birds, Ohio, Utah, 2020\n"
    + CLEAN.replace("class", "kind"),
    "exponents": CLEAN.replace("1300.5", "1.3005E+03"),
    "wide digits": CLEAN.replace("100.5", "\uff11\uff10\uff10.5"),
    "spellings of a word": CLEAN.replace("700.5,hooked", "700.5,Hooked."),
}


@pytest.mark.parametrize("form", SAVED)
def test_saved_forms_give_the_clean_result(read, form):
    assert_clean(read(SAVED[form]))


def test_a_workbook_with_a_title_merged_cells_and_notes(read):
    book = workbook()
    sheet = book.active
    sheet.insert_rows(1, 2)
    sheet["A1"] = "Birds"
    sheet.merge_cells("A1:F1")
    sheet.merge_cells("E5:E6")
    book.create_sheet("notes", 0).append(["by", "us"])
    assert_clean(read(book))
    book.copy_worksheet(sheet)
    with pytest.raises(InputError, match="tables in the sheets"):
        read(book)
    sheet.title = "Classes"
    assert_clean(read(book))


@pytest.mark.parametrize("value", [datetime.date(2020, 1, 2), "=D2*2"])
@pytest.mark.parametrize("cell", ["D3", "E3"])
def test_a_spreadsheets_accidents_are_not_values(read, cell, value):
    book = workbook()
    book.active[cell] = value
    with pytest.raises(InputError, match="row 3"):
        vectors(read(book))


def test_a_spreadsheets_error_is_unknown_and_is_named(read, capsys):
    book = workbook()
    book.active["D4"] = "#DIV/0!"
    assert vectors(read(book))[2][1] == 0.5
    assert "count as empty: D4" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no table"),
        ("Auk\nCrow\n", "holds no table"),
        (CLEAN.partition("\n")[0], "no class"),
        ("class,色\nカラス,黒\nすずめ,茶色\nかもめ,白\n".encode("cp932"), "encoding"),
        (b"\xd0\xcf\x11\xe0 and so on", "damaged.*Save it as xlsx"),
        (CLEAN.replace("Crow", '"Crow'), "row 4.*stray quote"),
        (CLEAN.replace("1300.5", "1300,5"), "row 3 .Blue Jay. has 7 cells"),
        (CLEAN.replace("400.5,", ""), "row 4 .Crow. has 5 cells"),
        (CLEAN.replace("length", ""), "row 1: column 4 has no name"),
        (CLEAN.replace("length", "Red_Wing"), "two columns are named Red_Wing"),
        (CLEAN.replace("Crow", "blue_jay"), "row 4: blue_jay is in row 3 too"),
        (CLEAN.replace("\nAuk", "\n,,,mm,,\nAuk"), "row 2: the class has no name"),
        (CLEAN.replace("unseen", "unsen"), "row 4: split is 'unsen'"),
        (edited(CLEAN, split="status", unseen="unsen"), "row 4: status is 'unsen'"),
        (edited(CLEAN, split="set", unseen="tset", seen="train"), "set is 'tset'"),
        (edited(CLEAN, split="use", unseen="test", seen="fit"), "use is 'fit'"),
        (edited(CLEAN, split="data split", unseen="B", seen="A"), "data split `split`"),
        (edited(CLEAN, split="isNovel", unseen="yes", seen="no"), "isNovel `split`"),
        (edited(CLEAN, split="split_ps", unseen="U", seen="S"), "split_ps `split`"),
        (edited(CLEAN, split="type", unseen="unknown", seen="known"), "is 'known'"),
        (edited(CLEAN, split="is_test", unseen="1", seen="0"), "is_test `split`"),
        ("class,a,b,c\nAuk,seen,test,1\nCrow,unseen,train,2\n", "columns a and b"),
        (CLEAN + "Total,,2,2502,,1.9\n", "row 6: Total looks like a summary"),
        (CLEAN + "Gull,unseen,,?,,\n", "row 6: Gull has no attribute"),
        (CLEAN.replace("400.5", "about 400"), "row 4, column length: 'about 400'"),
        ("class,a\nAuk,~700\nCrow,<450\n", "row 2, column a: '~700' is not a number"),
        ("class,seen,a\nAuk,yes,1\nCrow,no,2\n", "name the column seen `split`"),
        (CLEAN.replace("400.5", "1e999"), "row 4, column length"),
        (CLEAN.replace("400.5", "40 cm"), "row 4.*another unit than row 2"),
        (CLEAN.replace("0.375", "37%"), "row 4.*another unit"),
        ("class,a\nAuk,3 mW\nCrow,2 MW\n", "row 3.*another unit"),
        ("class,a\nAuk,500 kb\nCrow,2 Mb\n", "row 3.*another unit"),
        ("class,a\nAuk,500 KB\nCrow,2 mb\n", "row 3.*another unit"),
        ("class,a (Mg)\nAuk,2\nCrow,500 kg\n", "row 3.*another unit"),
        (CLEAN.replace("unseen,yes", "unseen,yse"), "row 4, column red wing: 'yse'"),
        (CLEAN.replace("unseen,yes", "unseen,50"), "row 4.*beside a yes"),
        ("class;a\nAuk;1.300\nCrow;950\n", "row 2.*may mean 1.3 or 1300"),
        ("class,a,b\nAuk,red,\nCrow,,big\n", "Nothing.*tells the seen classes apart"),
    ],
)
def test_faults_are_placed(read, content, message):
    with pytest.raises(InputError, match=message):
        vectors(read(content))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('class,a\nA,"1,300"\nB,950\nC,1650\n', 0.5),
        ("class,a\nA,1.500\nB,2\nC,1\n", 0.5),
        ("class;a;b\nA;1.500;0,5\nB;2000;1\nC;1000;1\n", 0.5),
        ("class;a\nA;1,500\nB;2,5\nC;0\n", 0.6),
        ("class,a (Mg)\nA,1-3 Mg\nB,3\nC,1Mg\n", 0.5),
        ("class,a\nA,20 MM\nB,3 CM\nC,10 mm\n", 0.5),
        ("class;a\nA;\u22121\nB;1\nC;-3\n", 0.5),
    ],
)
def test_other_numbers_settle_an_ambiguous_one(read, content, expected):
    assert vectors(read(content))[0][0] == pytest.approx(expected)


@pytest.mark.parametrize("unknown", ["", "?", "n/a", "NaN"])
def test_an_unknown_cell_gets_the_seen_classes_mean(read, unknown):
    content = CLEAN.replace("yes,400.5,cone", ",".join([unknown] * 3))
    assert vectors(read(content))[2] == pytest.approx(
        [1 / 3, 0.5, 1 / 3, 2 / 3, 0.25], abs=1e-6
    )


def test_unseen_classes_set_no_scale_and_swamp_nothing(read):
    found = vectors(read(CLEAN.replace("400.5,cone", "9e9,dagger")))
    assert found[2] == [1, 2, 0, 0, 0.25]
    assert found[:2] == VECTORS[:2]


def test_a_cell_merged_sideways_holds_for_each_column(read):
    book = openpyxl.Workbook()
    for row in [("class", "back", "wing"), (), ("A", "red"), ("B", "blue", "blue")]:
        book.active.append(row)
    for merged in ("A1:A2", "B1:B2", "C1:C2", "B3:C3"):
        book.active.merge_cells(merged)
    assert vectors(read(book)) == [[0, 1, 0, 1], [1, 0, 1, 0]]


def test_columns_of_words(read):
    classes = read(
        "species,class,colour,crest,drive,tail\n"
        'A,Aves,"red, blue",no,4wd,split\nB,Aves,Red,no,fwd,round\n'
        "C,Pisces,blue,long,fwd,split\n"
    )
    assert classes.names == ("A", "B", "C")
    columns = np.transpose(vectors(classes)).tolist()
    found = dict(zip(attributes(classes).names, columns, strict=True))
    assert len(found) == 10
    assert (
        found["class: Aves"] == found["colour: red"] == found["crest: no"] == [1, 1, 0]
    )
    assert found["colour: blue"] == found["tail: split"] == [1, 0, 1]
    assert found["drive: 4wd"] == [1, 0, 0]


def test_a_trait_may_share_a_word_with_the_split(read):
    rows = "A,train,no\nB,bus,no\nC,tram,yes\nD,ship,yes\n"
    assert len(read(f"class,kind,split tail\n{rows}").columns) == 2
    rows = "A,easy,base,valid\nB,hard,base,valid\nC,easy,tip,synonym\n"
    assert len(read(f"class,Training,spot,status\n{rows}").columns) == 3
    classes = read("class,split,met\nA,,seen\nB,,heard\n")
    assert attributes(classes).names == ("met: heard", "met: seen")


def test_as_many_attributes_as_the_limit_are_read(read):
    def with_columns(count):
        header = ",".join(f"a{x}" for x in range(count))
        return f"class,split,notes,{header}\nA,,{',0' * count}\nB,,{',1' * count}"

    assert len(attributes(read(with_columns(5000))).names) == 5000
    with pytest.raises(InputError, match="5,001 attribute columns"):
        read(with_columns(5001))


def test_very_many_descriptions_give_the_same_components(read, monkeypatch):
    expected = vectors(read(DESCRIBED))
    monkeypatch.setattr(descriptions, "_DENSE_CELLS", 0)
    found, expected = (np.array(x) for x in (vectors(read(DESCRIBED)), expected))
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-4)


def test_free_text_is_not_made_into_attributes(read):
    rows = "".join(f"c{i},{i % 2},Avis{chr(97 + i)}\n" for i in range(21))
    found = attributes(read("class,a,genus\n" + rows))
    assert found.names == ("a",)
    assert found.roles[-1][:2] == ("genus", "skipped")


DESCRIBED = """class,split,description
A,seen,Red wings and a blue tail.
B,seen,Blue wings and a red tail.
C,seen,"Green wings, no tail."
D,unseen,RED WINGS and a blüe tail; it sings
"""


def test_descriptions_stand_in_for_attributes(read):
    first, second, _, new = np.array(vectors(read(DESCRIBED)))
    assert len(new) == 2
    assert np.linalg.norm(first - second) > 1
    np.testing.assert_allclose(new, first, atol=1e-5)


def test_refitting_treats_a_held_out_class_as_an_unseen_one(read):
    crests = ["crest", "long", "short", "long", "long"]
    content = each_line(lambda i, x: f"{x},{crests[i]}", DESCRIBED)
    refit = attributes(read(content)).refit
    found, _ = refit(["A", "B", "C"], np.array([True, False, True]))
    [expected] = np.transpose(vectors(read(content.replace("B,seen", "B,unseen")))[:3])
    np.testing.assert_allclose(
        found.T, [[0] * 3, [0] * 3, expected, [0] * 3], atol=1e-6
    )


def test_a_stored_transform_embeds_new_classes_as_it_did_the_first(read):
    sizes = ["size", "1 m", "3 m", "2 m", "2.5 m"]
    classes = read(each_line(lambda i, x: f"{x},{sizes[i]}", DESCRIBED))
    np.savez(stored := io.BytesIO(), **attributes(classes).transform.to_arrays())
    transform = Transform.from_arrays(np.load(io.BytesIO(stored.getvalue())))
    expected = vectors(classes)[3]
    new = "class;Size;description\nE;2,5 m;red wings and a blue tail, it sings\n"
    assert transform.apply(transform.read(read(new))).tolist() == [expected]
    in_cm = read(new.replace("2,5 m", "250 cm"))
    assert transform.apply(transform.read(in_cm)).tolist() == [expected]
    for old, other, message in [
        ("Size", "sise", "lacks the columns: size .is it sise"),
        ("description", "text", "lacks the column description"),
        (" m;", " kg;", "unit is kg, and in training it was m"),
    ]:
        with pytest.raises(InputError, match=message):
            transform.read(read(new.replace(old, other)))


@pytest.mark.parametrize(
    ("module", "limit", "value"),
    [
        (lines, "MAX_BYTES", 100),
        (lines, "MAX_CELLS", 20),
        (table, "MAX_CLASSES", 3),
        (table, "MAX_ATTRIBUTES", 3),
    ],
)
def test_limits(read, monkeypatch, module, limit, value):
    monkeypatch.setattr(module, limit, value)
    for content in (CLEAN, workbook()):
        with pytest.raises(InputError, match="limit"):
            read(content)


@pytest.mark.parametrize(
    "names",
    [
        ("Blue Jay", "blue_jay", "BLUE-JAY", " BlueJay\0", "blue+jay"),
        ("Brewer's Éider", "brewers_eider", "Brewer\u2019s E\u0301ider"),
        ("Rødhals (male)", "rodhals_male"),
    ],
)
def test_spellings_of_one_name(names):
    assert len(set(map(name_key, names))) == 1


@pytest.mark.parametrize(
    "names",
    [
        ("C", "C++", "C#"),
        ("A", "A-", "A+"),
        ("c_1_11", "c_11_1"),
        ("かき", "かぎ"),
        ("🐦", "🐟"),
    ],
)
def test_names_that_differ(names):
    assert len(set(map(name_key, names))) == len(names)


def test_a_table_is_not_kept_in_memory_while_its_classes_train(read):
    classes = read(CLEAN)
    column = weakref.ref(classes.columns[0])
    _, attributes = describe(classes)
    del classes
    assert column() is None
    refitted, _ = attributes.refit(["Auk", "Crow", "Éider"], np.array([1, 0, 1], bool))
    assert refitted[:, 1].tolist() == [0, 0.5, 1]


@pytest.mark.parametrize(
    "cell",
    ["0.5", "-12.25", "1.234", "0.123", "007.12345", "-12.345", "1234.567", "-07"],
)
def test_a_plain_decimal_reads_as_it_does_with_a_unit(cell):
    assert read_cell(cell).readings == read_cell(f"{cell} cm").readings

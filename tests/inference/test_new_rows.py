"""Each row's evidence is used as it was meant, or the row is refused."""

import numpy as np
import pytest

from hrt_jax.config import base_config
from hrt_jax.data import load_task, task_from_arrays
from hrt_jax.errors import InputError
from hrt_jax.experiments.inputs import RunInputs
from hrt_jax.inference import new_classes

SIZES = """class,length,wing,mass,crest
Wren,100,45,9,no
Jay,280,130,85,yes
Crow,450,300,450,no
Tit,120,65,18,yes
"""
DESCRIBED = """class,latin,crest,description
Wren,Avis una,no,A brown bird with a short tail
Jay,Avis dua,yes,A blue bird with a long tail
Crow,Avis tria,no,A black bird with a heavy bill
"""


@pytest.fixture
def train_on(tmp_path):
    """From a table, whose first `seen` rows have images, to its run's semantics."""

    def train_on(text, seen=4):
        (path := tmp_path / "classes.csv").write_text(text)
        names = [line.split(",")[0] for line in text.splitlines()[1:]]
        arrays = np.eye(seen), np.arange(seen), np.eye(len(names))
        config = base_config()
        config.semantics.class_vectors = str(path)
        task = load_task(config, task_from_arrays(*arrays, class_names=names))
        stored = RunInputs(task, np.empty(0), None, {}).semantics
        return {x: np.asarray(y) for x, y in stored.items()}

    return train_on


@pytest.fixture
def embed(train_on, tmp_path):
    def embed(rows, text=SIZES, seen=4):
        (path := tmp_path / "new.csv").write_text(f"{text.splitlines()[0]}\n{rows}")
        return new_classes.read_classes(base_config(), train_on(text, seen), path)[1]

    return embed


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("Owl,Avis quarta,,", r"no value in any column.*: Owl \(row 5\)"),
        ("Owl,Avis quarta,?,n/a", r"no value in any column.*: Owl \(row 5\)"),
        ("Owl,,,Nocturnal hunter", r"no telling word.*: Owl \(row 5\)"),
        ("Owl,,,A bird with hooked talons", r"no telling word.*: Owl \(row 5\)"),
        ("Owl,,,A bird", r"no telling word.*: Owl \(row 5\)"),
        ("Owl,,yes,Nocturnal hunter", r"no telling word.*: Owl \(row 5\)"),
    ],
)
def test_a_row_that_says_nothing_is_refused(train_on, embed, row, message):
    with pytest.raises(InputError, match=message):
        train_on(DESCRIBED + row, seen=3)
    with pytest.raises(InputError, match=message.replace("row 5", "row 2")):
        embed(row, DESCRIBED, seen=3)


def test_one_kind_of_evidence_is_enough(train_on):
    rows = "Owl,,yes,\nKite,,,A hunter with a long tail\n"
    owl, kite = train_on(DESCRIBED + rows, seen=3)["class_vectors"][3:]
    assert (owl[0], owl[1:].any(), kite[1:].any()) == (1, False, True)


@pytest.mark.parametrize("cells", [",,,", "300,200,100,no"])
def test_a_description_that_no_seen_class_can_teach_is_refused(train_on, cells):
    text = SIZES.replace("\n", ",\n").replace("crest,", "crest,description")
    with pytest.raises(InputError, match=r"two seen classes need.*: Owl \(row 6\)"):
        train_on(f"{text}Owl,{cells},A brown hunter")


def test_a_query_of_unknowns_is_refused(train_on):
    with pytest.raises(InputError, match="no value in any column"):
        new_classes.described_class(base_config(), train_on(SIZES), {"wing": "?"}, "")


@pytest.mark.parametrize(
    ("rows", "column"),
    [
        ("Owl,0.35,200,300,no", "length"),
        ("Owl,35,20,300,no\nFinch,14,8,20,no\nLark,17,11,35,no", "length"),
        ("Owl,350,200,300,no\nFinch,140,80,0.02,no\nLark,170,110,35,no", "mass"),
        ("Owl,470,200,300000,no", "mass"),
        ("Owl,3500,2000,3000,no", "length"),
        ("Jay,280,130,187,yes\nWren,100,45,20,no\nOwl,350,200,660,no", "mass"),
    ],
)
def test_numbers_in_another_unit_are_refused(embed, rows, column):
    with pytest.raises(InputError, match=f"column {column}: .*another unit"):
        embed(rows)


@pytest.mark.parametrize(
    "rows",
    [
        "Ostrich,2500,900,110000,no",
        "Ostrich,2500,900,110000,no\nOwl,350,200,300,no\nLark,170,110,35,no",
        "Ostrich,2500!,900,110000!,no\nEmu,1700!,400,40000!,no",
        "Widowbird,4000!,130,40,no",
        "Goose,850,,3500,no",
        "Goose,850,130,3500,no\nLark,170,110,35,no",
        "Raven,650,420,1200,no",
    ],
)
def test_true_outliers_are_taken(embed, rows):
    assert 1 < embed(rows)[0, 0] <= 2


def test_a_stated_unit_needs_no_confirming(embed):
    text = "class,a,b,c\n" + "".join(f"c{x},{x} cm,{x} g,{x} s\n" for x in range(1, 5))
    assert embed("Giant,400 cm,400 g,400 s", text).tolist() == [[2, 2, 2]]


def test_the_training_table_is_never_doubted(embed):
    rows = "Widowbird,4000,130,40,no\nLong,1500,130,40,no\n"
    assert embed(rows, SIZES + rows)[:, 0] == pytest.approx(2, abs=0.01)


def test_a_unit_stored_in_lower_case_by_release_0_3_0_still_matches(train_on, tmp_path):
    stored = train_on("class,mass\nOak,1 mg\nElm,3 mg\n", seen=2)
    del stored["scales.rule"]
    (path := tmp_path / "new.csv").write_text("class,mass\nAsh,2 Mg\n")
    assert new_classes.read_classes(base_config(), stored, path)[1].tolist() == [[0.5]]


def test_a_column_marked_skip_in_new_rows_is_unknown(train_on, embed, tmp_path):
    path = tmp_path / "skip.csv"
    path.write_text("class,length,wing,mass [skip],crest\nOwl,300,200,heavy,no\n")
    found = new_classes.read_classes(base_config(), train_on(SIZES), path)[1]
    np.testing.assert_array_equal(found, embed("Owl,300,200,,no"))

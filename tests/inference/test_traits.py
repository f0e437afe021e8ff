"""Explanations quote the user's table, and count each reason once."""

import shutil

import numpy as np
import pytest
import shapes

from hrt_jax import api
from hrt_jax.inference.candidates import candidates
from hrt_jax.inference.traits import Traits

SIZES = {"red": "12-14 cm", "lime": "0.2 m", "blue": "31 cm"}
COLUMNS = ["block", "warm", "size", "stripes", "age"]


def cells_of(name):
    """The block's colour settles `warm` and `size`."""
    block, stripes = shapes.KINDS[name]
    age = ["small", "very large", "", "large"][list(shapes.KINDS).index(name) % 4]
    return [
        block.title(),
        "yes" if block == "red" else "no",
        SIZES[block],
        stripes,
        age,
    ]


def table(names):
    rows = [[x, "unseen" * (x in shapes.UNSEEN), *cells_of(x)] for x in names]
    return "\n".join(map(",".join, [["class", "split", *COLUMNS], *rows]))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = shapes.write(tmp_path_factory.mktemp("traits"))
    (root / "classes.csv").write_text(table(shapes.KINDS))
    return root


@pytest.fixture(scope="module")
def run(root, tmp_path_factory):
    changes = {"train.epochs": 1, "train.min_epoch_steps": 5}
    workdir = shapes.train("hrt_plus", root, tmp_path_factory.mktemp("run"), changes)
    return api.TrainedRun(workdir)


@pytest.fixture(scope="module")
def found(run, root):
    return list(api.explain(run, sorted(root.rglob("0.png"))))


def written(why):
    return {x.name: x.written for term in why.reasons for x in term.traits}


def test_values_are_as_the_user_wrote_them(found):
    for why in found:
        first, second = (
            [cell or "not given" for cell in cells_of(name)]
            for name in why.prediction.classes[:2]
        )
        expected = dict(zip(COLUMNS, zip(first, second, strict=True), strict=True))
        assert written(why) == expected
        assert dict(why.differences) == {
            x: y for x, y in expected.items() if len({*y}) > 1
        }


def test_a_table_of_new_classes_is_quoted_too(run, root, tmp_path):
    header = "class,block,warm,size,stripes,age"
    rows = "one,Red,YES,130 mm,blue,?\ntwo,dark blue,no,0.3 m,red,tiny"
    (path := tmp_path / "new.csv").write_text(f"{header}\n{rows}")
    [why] = api.explain(run, root / "images/red-red/0.png", classes=path)
    values = {x: set(y) for x, y in written(why).items()}
    assert values["size"] == {"130 mm", "0.3 m"}
    assert values["age"] == {"not given", "tiny"}
    assert why.nearest == (None, None)


def test_a_run_that_kept_no_cells_recovers_them_from_its_vectors(run):
    old = api.TrainedRun(run.folder.path)
    del old.semantics["cells"]
    pair = np.array([old.class_names.index(x) for x in ("red-blue", "lime-red")])
    assert dict(Traits(old, candidates(old, None), None).of(pair)) == {
        "block": ("Red", "Lime"),
        "warm": ("yes", "no"),
        "size": ("13 cm", "20 cm"),
        "stripes": ("blue", "red"),
        "age": ("not given", "step 1"),
    }


def test_traits_that_always_go_together_are_one_reason(run):
    traits = Traits(run, candidates(run, None), None)

    def groups(*names):
        pair = np.array([run.class_names.index(x) for x in names])
        own = traits.of(pair)
        found = traits.groups(pair)
        return sorted(
            sorted({own[traits.of_attribute[x]].name for x in y}) for y in found
        )

    assert groups("red-red", "lime-red") == [
        ["age"],
        ["block", "warm"],
        ["size"],
        ["stripes"],
    ]
    assert ["warm"] in groups("blue-blue", "lime-red")


def test_reasons_and_shares_add_up_as_the_terms_do(found):
    for why in found:
        total = sum(term.margin for term in why.terms)
        assert len(why.reasons) < len(why.terms)
        assert sum(term.margin for term in why.reasons) == pytest.approx(total)
        assert why.shares == pytest.approx(
            {"attributes": total, "whole image": why.whole_image}
        )


def test_the_nearest_photo_is_of_its_class(found):
    for why in found:
        for name, path in zip(why.prediction.classes, why.nearest, strict=False):
            assert (path and path.parent.name) == (
                None if name in shapes.UNSEEN else name
            )


def test_values_may_be_spelled_otherwise_when_a_run_continues(root, tmp_path):
    root = shutil.copytree(root, tmp_path / "data")
    shapes.train("closed_form", root, tmp_path / "run")
    (root / "classes.csv").write_text(table(shapes.KINDS).replace(",yes,", ",true,"))
    shapes.train("closed_form", root, tmp_path / "run")

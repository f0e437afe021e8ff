import json
import shutil
from unittest import mock

import pytest
import shapes
from PIL import Image, ImageFile
from tasks import fails

from hrt_jax import api, check


@pytest.fixture
def root(shapes_root, tmp_path):
    return shutil.copytree(shapes_root, tmp_path / "data")


def test_a_clean_folder_is_described_without_decoding_an_image(root, capsys):
    with mock.patch.object(
        ImageFile.ImageFile, "load", side_effect=AssertionError
    ) as load:
        check.main([str(root), "--json"])
    found = json.loads(capsys.readouterr().out)
    assert not load.called
    assert found["faults"] == []
    assert [x["kind"] for x in found["columns"]] == [
        "class name",
        "split",
        *["yes or no"] * 6,
    ]
    assert found["classes"][:2] == [
        {"name": "red-red", "split": "seen", "images": 10, "test_images": 0},
        {"name": "red-lime", "split": "unseen", "images": 0, "test_images": 10},
    ]


def test_all_faults_are_named_at_once(root, capsys):
    (root / "images/red-red").rename(root / "images/red-rde")
    (root / "images/blue-blue/3.png").write_text("lost")
    table = (root / "classes.csv").read_text().replace("unseen", "unsen", 1)
    (root / "classes.csv").write_text(table.replace("yes", "yse", 2) + "lime-red,,1\n")
    with fails("6 faults"):
        check.main([str(root)])
    text = capsys.readouterr().out
    faults = ["red-rde (is it red-red?)", "'unsen'", "row 11 (lime-red) has 3 cells"]
    faults += ["column red block: 'yse'", "column red stripes: 'yse'"]
    for fault in [*faults, "3.png (not in a known image format)", "[skip]"]:
        assert fault in text
    with pytest.raises(api.InputError) as error:
        shapes.train("closed_form", root, root.parent / "run")
    assert all(fault in str(error.value) for fault in faults)


def test_the_full_check_also_finds_cut_files_and_resized_copies(root):
    folder = root / "images/red-red"
    for path in folder.iterdir():
        path.unlink()
    photo = Image.effect_mandelbrot((128, 128), (-2, -1.5, 1, 1.5), 30).convert("RGB")
    for name, image in {"a": photo, "b": photo, "c": photo.resize((100, 100))}.items():
        image.save(folder / f"{name}.png")
    (folder / "d.png").write_bytes((folder / "c.png").read_bytes()[:-500])
    for full, copies, unreadable in (False, "ab", 0), (True, "abc", 1):
        found = api.check(root, full=full)
        assert [str(folder / f"{x}.png") for x in copies] in found["copies"]
        assert len(found["unreadable"]) == unreadable


def test_classes_that_the_table_cannot_tell_apart(root):
    with (root / "classes.csv").open("a") as file:
        file.write("twin,,yes,no,no,yes,no,no\nbare,,,,,,,\nnaked,,,,,,,\n")
    assert api.check(root)["alike"] == [["red-red", "twin"]]
    faults = api.check(root, api.load_config("custom:hrt_plus"))["faults"]
    assert "bare has no attribute" in faults[0]


def test_a_name_cannot_steer_the_terminal(tmp_path, capsys):
    (tmp_path / "classes.csv").write_text(
        "class,a\x1b[2J\nash\x1b[2J,r\x1b[2J\nelm,g\n"
    )
    check.main([str(tmp_path)])
    assert "\x1b" not in capsys.readouterr().out


def test_training_says_it_in_brief_and_the_report_keeps_it(root, tmp_path, capsys):
    header, *rows = (root / "classes.csv").read_text().splitlines()
    rows = [f"{header},<b>ID", *(f"{row},{x}" for x, row in enumerate(rows))]
    (root / "classes.csv").write_text("\n".join(rows))
    (root / "images/red-red/notes.txt").touch()
    page = (
        shapes.train("closed_form", root, tmp_path / "run") / "report.html"
    ).read_text()
    assert "Skipped: <b>ID (it numbers the rows)" in capsys.readouterr().err
    for text in ("&lt;b&gt;ID", "it numbers the rows", "not images: 1 .txt"):
        assert text in page.replace("<wbr>", "")

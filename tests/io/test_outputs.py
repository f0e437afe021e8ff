"""No path that a user names costs them a file."""

import json

import numpy as np
import pytest
from PIL import Image, ImageDraw
from tasks import fails

from hrt_jax import api, extract, predict, retrieve
from hrt_jax.io.outputs import write_output
from hrt_jax.report import lettering


@pytest.fixture(params=["page.html", "grid.png", "grid.jpg", "grid.webp"])
def output(request, run_of, shapes_root, tmp_path):
    """A path, and the command that writes it."""
    path = tmp_path / request.param
    flags = [f"--workdir={run_of('closed_form')}", str(shapes_root / "images/red-red")]
    if path.suffix == ".html":
        return path, lambda: predict.main([*flags, f"--explain={path}"])
    return path, lambda: retrieve.main([*flags, "--class=red-red", f"--grid={path}"])


def test_an_output_replaces_itself_and_nothing_else(output):
    path, write = output
    (download := path.with_name(f"{path.name}.part")).write_text("half")
    path.write_text("mine")
    with fails("is not as hrt_jax wrote it"):
        write()
    assert path.read_text() == "mine"

    path.write_text("")  # As mktemp leaves it.
    write()
    write()
    if path.suffix != ".html":
        assert np.asarray(Image.open(path)).shape[1] > 1000
    path.write_bytes(edited := b"X" + path.read_bytes()[1:])
    with fails("is not as hrt_jax wrote it"):
        write()
    assert path.read_bytes() == edited
    assert download.read_text() == "half"


def test_links_and_folders_are_left_alone(tmp_path):
    (tmp_path / "photo").write_text("mine")
    (tmp_path / "link").symlink_to("photo")
    (tmp_path / "dangling").symlink_to("gone")
    (tmp_path / "folder").mkdir()
    for name in ("link", "dangling", "folder"):
        with pytest.raises(api.InputError, match="left alone"):
            write_output(tmp_path / name, b"ours")
    assert (tmp_path / "link").read_text() == "mine"


@pytest.mark.parametrize("name", ["pending-00000.json", "share-1/notes.txt", "a.npy"])
def test_a_features_folder_with_the_users_files_is_refused(shapes_root, tmp_path, name):
    (own := tmp_path / "centre" / name).parent.mkdir(parents=True)
    own.write_text("mine")
    flags = ["--config=demo", f"--images={shapes_root}"]
    with fails("holds files but no manifest.json"):
        extract.main([*flags, f"--config.features.dir={tmp_path}"])
    assert own.read_text() == "mine"


@pytest.mark.parametrize("content", [{}, [{"lr": 0.1}]])
def test_another_programs_sweep_json_is_kept(tmp_path, content):
    (path := tmp_path / "sweep.json").write_text(text := json.dumps(content))
    with pytest.raises(api.InputError, match="not a sweep's folder"):
        api.sweep(api.load_config("demo"), tmp_path, {"seed": [0]})
    assert path.read_text() == text


def drawn(text):
    page = Image.new("L", (200, 30), "white")
    lettering.write_text(ImageDraw.Draw(page), (0, 0), text, 18, "black")
    return page.tobytes()


@pytest.mark.parametrize("letters", ["éøß", "ЖЯ", "λΩ", "鳥猫", "\x1b\udce9"])
def test_each_letter_is_drawn_as_itself_or_its_escape(letters):
    pictures = {drawn(x) for x in (*letters, " ", "\U0010fffd")}
    assert len(pictures) == len(letters) + 2
    assert drawn("e\u0301") == drawn("é") != drawn("\\xe9")

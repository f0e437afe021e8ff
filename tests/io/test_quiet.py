"""The library leaves its host's settings and terminal as they are."""

import shutil
import subprocess
import sys

import pytest
from PIL import Image
from tasks import fails

from hrt_jax import api, retrieve
from hrt_jax.backbones.images import fault_of

PROGRAM = """
import logging, sys
from PIL import Image

limit = Image.MAX_IMAGE_PIXELS
from hrt_jax import api

fields = {"backbone.name": "random-filters", "backbone.image_size": 16}
config = api.load_config("custom:closed_form", fields | {"data.root": sys.argv[1]})
api.train(config, sys.argv[2])
assert Image.MAX_IMAGE_PIXELS == limit
assert not logging.root.handlers
assert logging.getLogger("absl").isEnabledFor(logging.WARNING)
assert not logging.getLogger("absl").filters
"""


def test_training_changes_no_setting_and_prints_no_warning(shapes_root, tmp_path):
    command = [sys.executable, "-c", PROGRAM, shapes_root, tmp_path / "run"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Validation 1" in done.stderr
    assert "absl" not in done.stderr
    assert not done.stdout


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_photos_above_pillows_limit_are_read(tmp_path, monkeypatch, kind):
    Image.new("RGB", (64, 64)).save(path := tmp_path / "large", kind)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert fault_of(path) is None


def test_escape_codes_in_names_reach_no_terminal(run_of, shapes_root, tmp_path, capsys):
    folder = shutil.copytree(shapes_root / "images/red-red", tmp_path / "\x1b[2Ja")
    for name in ("\x1b]0;b\x07.png", "c.\x9bx", "\u202egnp.png"):
        (folder / name).write_text("no image")
    workdir = run_of("closed_form")
    with fails("2 of the images could not be ranked"):
        retrieve.main([f"--workdir={workdir}", str(folder), "--class=red-red"])
    with pytest.raises(api.InputError) as error:
        api.TrainedRun(folder)
    shown = "".join(capsys.readouterr()) + str(error.value)
    assert not set(shown) & set("\x1b\x07\x9b\u202e")
    assert r"\x1b]0;b\x07.png" in shown

"""retrieve on Pillow's images and on arrays."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from hrt_jax import api


def test_an_image_scores_alike_as_a_file_and_in_memory(run_of, shapes_root, tmp_path):
    run, faults = api.TrainedRun(run_of("dazle")), []
    paths = sorted(shapes_root.rglob("0.png"))[:4]
    [by_file] = api.retrieve(run, paths, name="red-lime").values()
    bad = np.zeros((4, 4, 7))
    given = [Image.open(paths[0]), paths[1], np.array(Image.open(paths[2])), paths[3]]
    [mixed] = api.retrieve(
        run,
        [bad, *given],
        name="red-lime",
        grid=tmp_path / "grid.png",
        on_fault=lambda image, _: faults.append(image),
    ).values()
    scores = {x if isinstance(x, Path) else id(x): score for x, score in mixed}
    keys = [x if isinstance(x, Path) else id(x) for x in given]
    expected = dict(zip(keys, map(dict(by_file).get, paths), strict=True))
    assert scores == pytest.approx(expected, abs=1e-3)
    assert len({*expected.values()}) > 2
    assert [x is bad for x in faults] == [True]
    assert Image.open(tmp_path / "grid.png").width > 4 * 192


def test_one_readable_image_is_enough_and_needed(run_of, tmp_path):
    run, good = api.TrainedRun(run_of("dazle")), Image.new("RGB", (48, 48))
    [ranking] = api.retrieve(run, [tmp_path / "no.png", good], name="red-red").values()
    assert [image for image, _ in ranking] == [good]
    with pytest.raises(api.InputError, match="None of the images"):
        api.retrieve(run, np.zeros((4, 4, 7)), name="red-red")

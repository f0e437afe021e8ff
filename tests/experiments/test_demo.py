import json
import subprocess
import sys

import numpy as np


def test_the_demo_recognises_most_creatures_but_not_all(tmp_path):
    command = [sys.executable, "-m", "hrt_jax.train", "--config", "demo"]
    subprocess.run(command, check=True, cwd=tmp_path)
    run = tmp_path / "runs/demo"
    results = json.loads((run / "results.json").read_text())
    # H is near 93, and bfloat16 moves it by tenths. Plain drawings give 100.
    assert 87 < results["gzsl_h"] < 97
    # Among the ten unseen classes alone, too few images are missed to bound from above.
    assert results["zsl_top1"] > 94
    with np.load(run / "semantics.npz") as semantics:
        assert semantics["is_unseen"].sum() >= 8
        vectors = semantics["class_vectors"]
    assert len(np.unique(vectors, axis=0)) == len(vectors)

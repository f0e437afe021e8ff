import json
import subprocess
import sys

import numpy as np


def test_the_demo_recognises_unseen_creatures(tmp_path):
    command = [sys.executable, "-m", "hrt_jax.train", "--config", "demo"]
    subprocess.run(command, check=True, cwd=tmp_path)
    run = tmp_path / "runs/demo"
    assert json.loads((run / "results.json").read_text())["zsl_top1"] >= 80
    with np.load(run / "semantics.npz") as semantics:
        assert semantics["is_unseen"].sum() >= 8
        vectors = semantics["class_vectors"]
    assert len(np.unique(vectors, axis=0)) == len(vectors)

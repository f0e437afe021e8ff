"""Numbers that the HRT authors' code gave in float64, on small random inputs."""

from pathlib import Path

import numpy as np

REFERENCE = dict(np.load(Path(__file__).parents[1] / "fixtures/hrt_released.npz"))


def as_params(prefix):
    """The arrays under `prefix`, as our tree of weights."""

    def get(name):
        return REFERENCE[f"{prefix}/{name}"]

    def norm(name):
        return {"scale": get(f"{name}_norm_scale"), "bias": get(f"{name}_norm_bias")}

    return {
        "attribute_vectors": get("attribute_vectors"),
        "attribute_capsules": get("attribute_capsules"),
        "patch_routing": {
            "pose_kernel": get("pose_kernel").transpose(2, 3, 1, 0),
            "pose_bias": get("pose_bias").transpose(1, 2, 0),
            "transform": get("patch_transform").transpose(1, 2, 0),
            "norm": norm("patch"),
        },
        "attribute_routing": {
            "transform": get("vote_transform").transpose(2, 3, 1, 0),
            "norm": norm("parent"),
        },
        "decoder": {name: get(name) for name in ("score_kernel", "gate_kernel")},
    }

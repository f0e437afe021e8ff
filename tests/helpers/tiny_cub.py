"""A few generated images in the layout of CUB's and xlsa17's archives."""

import numpy as np
import scipy.io
from PIL import Image

CLASSES = ["001.Auk", "002.Booby", "003.Crow", "004.Dove", "005.Egret"]
SPLIT_ORDER = [CLASSES[index] for index in (1, 4, 0, 2, 3)]
UNSEEN, VALIDATION = ["005.Egret", "003.Crow"], ["001.Auk"]
ATTRIBUTES = [
    "has_bill_shape::curved_(up_or_down)",
    "has_upperparts_color::grey",
    "has_wing_pattern::multi-colored",
]
# Byte order puts "B" before "a", and 10 before 9.
FILES = ["B_10.jpg", "B_9.jpg", "C_1.jpg", "D_1.jpg", "E_1.jpg", "a_1.jpg"]
NAMES = [f"{folder}/{file}" for folder in CLASSES for file in FILES]


def part_of(name):
    if name.partition("/")[0] in UNSEEN:
        return "test_unseen"
    return "test_seen" if name.endswith("B_9.jpg") else "trainval"


def write(root):
    rng = np.random.default_rng(0)
    for name in NAMES:
        path = root / "CUB_200_2011/images" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(20, 24, 3), dtype=np.uint8)).save(path)
    for file, names in {
        "CUB_200_2011/images.txt": NAMES[::-1],
        "attributes.txt": ATTRIBUTES,
    }.items():
        (root / file).write_text("".join(f"{i} {x}\n" for i, x in enumerate(names, 1)))

    folder = root / "xlsa17/data/CUB"
    vectors = rng.uniform(0, 100, (len(ATTRIBUTES), len(CLASSES)))
    write_split(folder, SPLIT_ORDER, vectors, [part_of(name) for name in NAMES])
    (folder / "valclasses1.txt").write_text("\n".join(VALIDATION) + "\n")
    return root


def write_split(folder, class_names, vectors, parts):
    folder.mkdir(parents=True)
    parts = np.array(parts)
    content = {
        f"{part}_loc": (np.flatnonzero(parts == part)[::-1, None] + 1).astype(np.uint16)
        for part in set(parts)
    }
    content["allclasses_names"] = np.array(class_names, object)[:, None]
    scipy.io.savemat(folder / "att_splits.mat", content | {"original_att": vectors})

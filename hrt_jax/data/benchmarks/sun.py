"""The SUN attribute database, with the proposed split."""

import scipy

from hrt_jax.data.benchmarks import xlsa17
from hrt_jax.data.image_folders import image_names
from hrt_jax.data.task import Request, Task
from hrt_jax.io.archives import Archive
from hrt_jax.io.storage import reading
from hrt_jax.semantics.attributes import Attributes
from hrt_jax.semantics.names import plain_words

_HOST = "https://cs.brown.edu/~gmpatter/Attributes"
ARCHIVES = (
    Archive(
        urls=(f"{_HOST}/SUNAttributeDB_Images.tar.gz",),
        checksums=("ba27e21563227a915ad8b2f38877235984c7a200631cb39fd8e4a558f843fa86",),
        marker="images/a/abbey/sun_aakbdcgfpksytcwj.jpg",
    ),
    Archive(
        urls=(f"{_HOST}/SUNAttributeDB.tar.gz",),
        checksums=("883293e5b645822f6ae0046c6df54183",),
        marker="SUNAttributeDB/attributes.mat",
    ),
    xlsa17.archive("SUN"),
)


def read_sun(request: Request) -> Task:
    path, folder = request.root / ARCHIVES[1].marker, request.root / "images"
    with reading(path, "Unpack SUNAttributeDB.tar.gz again."):
        names = tuple(str(cell[0][0]) for cell in scipy.io.loadmat(path)["attributes"])
    return xlsa17.read_proposed_split(
        request.root / "xlsa17/data/SUN",
        {name: folder / name for name in image_names(folder)},
        Attributes(names, tuple(map(plain_words, names))),
        # a/airport/airport/x.jpg is of the class airport_airport.
        class_of=lambda name: "_".join(name.split("/")[1:-1]),
    )

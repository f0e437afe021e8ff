"""Animals with Attributes 2, with the proposed split."""

from hrt_jax.data.benchmarks import xlsa17
from hrt_jax.data.benchmarks.listings import read_pairs
from hrt_jax.data.image_folders import image_names
from hrt_jax.data.task import Request, Task
from hrt_jax.io.archives import Archive
from hrt_jax.semantics.attributes import Attributes

ARCHIVES = (
    Archive(
        urls=("https://cvml.ista.ac.at/AwA2/AwA2-data.zip",),
        checksums=("cc5a849879165acaa2b52f1de3f146ffcd1c475f6ef85bab0152c763e573744f",),
        marker="Animals_with_Attributes2/JPEGImages/antelope/antelope_10001.jpg",
    ),
    xlsa17.archive("AWA2"),
)
# For words that word vectors lack.
_PHRASES = {
    "buckteeth": "buck teeth",
    "chewteeth": "chew teeth",
    "flys": "flies",
    "longleg": "long leg",
    "longneck": "long neck",
    "meatteeth": "meat teeth",
    "nestspot": "nest spot",
    "newworld": "new world",
    "oldworld": "old world",
    "quadrapedal": "quadrupedal",
    "strainteeth": "strain teeth",
    "toughskin": "tough skin",
}


def read_awa2(request: Request) -> Task:
    folder = request.root / "Animals_with_Attributes2"
    fix = "Unpack AwA2-data.zip again."
    names = tuple(read_pairs(folder / "predicates.txt", fix).values())
    images = folder / "JPEGImages"
    return xlsa17.read_proposed_split(
        request.root / "xlsa17/data/AWA2",
        {name: images / name for name in image_names(images)},
        Attributes(names, tuple(_PHRASES.get(name, name) for name in names)),
    )

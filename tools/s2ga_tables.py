"""Measures the counterparts of the S2GA paper's Tables 1 to 4 on CUB, as Markdown.

Each row is a run of configs/cub_s2ga.py in its own folder, so the command continues
where it stopped. --config.FIELD=VALUE applies to every run.
"""

from pathlib import Path
from typing import Any

from hrt_jax import api
from hrt_jax.cli import flags
from hrt_jax.cli.command import Arguments, command
from hrt_jax.cli.table import markdown_table
from hrt_jax.config.files import load_config

REGIONS = {"GTA": "annotated", "DET": "detected"}


def print_table(title: str, header: list[str], rows: list[list[Any]]) -> None:
    print(f"\n{title}\n\n{markdown_table(header, rows)}", flush=True)


@command
def main(argv: Arguments) -> None:
    parser = flags.Parser("s2ga_tables", __doc__)
    parser.prog = "s2ga_tables.py"
    parser.add_argument("--workdir", type=Path, default=Path("runs/s2ga-tables"))
    parser.add_argument(
        "--articles", type=Path, required=True, help="a description of each class"
    )
    args, overrides = parser.parse(argv)
    sources = {"attributes": "", "names": "names", "articles": str(args.articles)}

    def run(
        regions: str,
        source: str,
        split: str = "scs",
        layers: int = 2,
        loss: str = "squared",
    ) -> dict[str, Any]:
        config = flags.with_overrides(load_config("cub_s2ga"), overrides)
        config.features.regions, config.data.split = REGIONS[regions], split
        config.semantics.class_vectors = sources[source]
        config.model.s2ga.update(layers=layers, alignment=loss)
        name = f"{regions}-{source}-{split}-{layers}-{loss}"
        return api.train(config, args.workdir / name)

    print_table(
        "Table 1: annotated parts, SCS",
        ["loss", "attributes", "names"],
        [
            [
                loss,
                *(
                    run("GTA", x, loss=loss)["zsl_top1"]
                    for x in ("attributes", "names")
                ),
            ]
            for loss in ("squared", "contrastive")
        ],
    )
    print_table(
        "Table 2: detected parts, articles",
        ["SCS", "SCE"],
        [[run("DET", "articles", split)["zsl_top1"] for split in ("scs", "sce")]],
    )
    print_table(
        "Table 3: detected parts, SCS",
        ["layers", *sources],
        [
            [k, *(run("DET", x, layers=k)["zsl_top1"] for x in sources)]
            for k in range(4)
        ],
    )
    keys = ("retrieval_map_50", "retrieval_map_100", "locator_accuracy")
    print_table(
        "Table 4: retrieval with detected parts, SCS",
        ["class vectors", "50%", "100%", "parts found"],
        [[x, *(run("DET", x)[key] for key in keys)] for x in sources],
    )


if __name__ == "__main__":
    main()

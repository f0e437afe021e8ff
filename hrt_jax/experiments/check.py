"""Shows how a user's table and images are read, and all that is wrong with them."""

from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from hrt_jax.backbones.images import fault_of, header_fault_of
from hrt_jax.config.base import checked
from hrt_jax.config.files import load_config
from hrt_jax.data.class_vectors import alike_classes
from hrt_jax.data.copies import identical_files, photo_numbers
from hrt_jax.data.own_data import OwnData, survey
from hrt_jax.data.sources import request_of
from hrt_jax.data.splits import members_of
from hrt_jax.errors import Faults, InputError, listing
from hrt_jax.io.progress import collected_notes
from hrt_jax.io.threads import map_files
from hrt_jax.models import BLEND


def check(
    folder: str | Path = "", config: ConfigDict | None = None, *, full: bool = False
) -> dict[str, Any]:
    """Returns what `check --json` prints. Training can start if `faults` is empty.

    `config` is `custom` by default. With `full`, every image is decoded, which also
    finds files that are cut short, and copies that are resized or saved again.
    """
    config = checked(config or load_config("custom"))
    if config.data.name != "custom":
        raise InputError(f"check reads your own data, and not {config.data.name}.")
    if folder:
        config.data.root = str(Path(folder).expanduser().absolute())
    reads_text = config.model.name == BLEND and bool(config.image_text.name)
    request, faults = request_of(config)._replace(reads_text=reads_text), Faults()
    found: dict[str, Any] = {"table": None, "columns": [], "classes": []}
    found |= {"unreadable": [], "copies": [], "alike": [], "full": full}
    with collected_notes(quiet=True) as notes, faults.noting():
        data = survey(request, faults)
        if data.attributes.unusable and not faults:
            faults.append(data.attributes.unusable)
        found |= _classes(data) | _images(data, request.source, full, faults)
    return found | {"notes": notes, "faults": list(faults)}


def _classes(data: OwnData) -> dict[str, Any]:
    table, attributes, count = data.table, data.attributes, len(data.table.names)
    is_tested = data.is_unseen[data.labels] | np.array(
        [x.is_held_out for x in data.images], bool
    )
    training, tested = (
        np.bincount(data.labels[x], minlength=count) for x in (~is_tested, is_tested)
    )
    rows = zip(
        table.names, data.is_unseen, training.tolist(), tested.tolist(), strict=True
    )
    says_more = attributes.names or any(attributes.descriptions.values())
    described = [
        x
        for x, name in enumerate(table.names)
        if name not in attributes.blank or attributes.descriptions[name]
    ]
    return {
        "table": str(table.path) if table.other_roles else None,
        "columns": [role._asdict() for role in attributes.roles],
        "classes": [
            {
                "name": name,
                "split": "unseen" if is_new else "seen",
                "images": own,
                "test_images": others,
            }
            for name, is_new, own, others in rows
        ],
        "alike": alike_classes(
            [table.names[x] for x in described],
            data.class_vectors[described],
            attributes.descriptions,
        )
        if says_more
        else [],
    }


def _images(data: OwnData, source: str, full: bool, faults: Faults) -> dict[str, Any]:
    if not (paths := [image.path for image in data.images]):
        return {}
    causes = (
        map_files(fault_of, paths, "Checking images")
        if full
        else map(header_fault_of, paths)
    )
    unreadable = [
        {"image": str(path), "fault": cause}
        for path, cause in zip(paths, causes, strict=True)
        if cause
    ]
    if unreadable:
        named = (f"{x['image']} ({x['fault']})" for x in unreadable)
        faults.append(
            f"These images cannot be read. Replace or remove them: {listing(named)}."
        )
    photos = (
        photo_numbers(paths, data.labels, source) if full else identical_files(paths)
    )
    copies = [
        [str(paths[x]) for x in own] for own in members_of(photos) if len(own) > 1
    ]
    return {"unreadable": unreadable, "copies": copies}

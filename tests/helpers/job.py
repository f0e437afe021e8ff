"""A command as one process of a test's job. It notes what it reads, and can be stopped.

job.py NOTES SAVES RESIDENT_BYTES VERB FLAG...: SAVES checkpoints, then a kill.
"""

import itertools
import json
import os
import signal
import sys
from pathlib import Path

from hrt_jax.__main__ import VERBS
from hrt_jax.features import extraction, inputs
from hrt_jax.runs import checkpoints
from hrt_jax.training import feed

notes, saves, resident_bytes, verb, *flags = sys.argv[1:]
load, stack, save = (
    extraction.load_pixels,
    inputs.stack_inputs,
    checkpoints.Checkpoints.save,
)
decoded, stacked, saved = [], [], itertools.count(1)


def save_or_die(*arguments):
    save(*arguments)
    if next(saved) == int(saves):
        os.kill(os.getpid(), signal.SIGKILL)


feed.RESIDENT_CPU_BYTES = int(resident_bytes)
extraction.load_pixels = lambda *x, **y: decoded.append(1) or load(*x, **y)
inputs.stack_inputs = lambda rows, count: stacked.append(count) or stack(rows, count)
checkpoints.Checkpoints.save = save_or_die
try:
    VERBS[verb].main(flags)
finally:
    Path(notes).write_text(json.dumps({"decoded": len(decoded), "rows": sum(stacked)}))

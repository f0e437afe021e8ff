"""The flags that make several processes one job."""

import argparse
import os
import sys

import jax

from hrt_jax.compute import processes
from hrt_jax.errors import InputError


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "many processes", "All run the same command, and see the same folders."
    )
    group.add_argument(
        "--distributed",
        action="store_true",
        help="join the other tasks of a Slurm, Open MPI or TPU job",
    )
    group.add_argument(
        "--coordinator",
        metavar="HOST:PORT",
        help="without such a job: where process 0 listens",
    )
    group.add_argument("--processes", type=int, metavar="N", help="how many there are")
    group.add_argument("--process", type=int, metavar="I", help="this one, from 0")


def join(args: argparse.Namespace) -> None:
    """Call it before JAX computes anything."""
    by_hand = (args.coordinator, args.processes, args.process)
    if by_hand != (None, None, None):
        if None in by_hand or not 0 <= args.process < args.processes:
            raise InputError(
                "--coordinator HOST:PORT, --processes N and --process I go together, "
                "with I from 0 to N-1."
            )
        jax.distributed.initialize(
            *by_hand,
            coordinator_bind_address=args.coordinator,
            cluster_detection_method="deactivate",
        )
    elif args.distributed:
        try:
            jax.distributed.initialize()
        except ValueError as error:
            raise InputError(
                "--distributed found no Slurm, Open MPI or TPU job. Start it with "
                "srun, or pass --coordinator, --processes and --process."
            ) from error
    else:
        return
    # Now, since the first exchange has a much shorter time limit than later ones.
    processes.wait_for_all()
    if not processes.is_first():  # Results are printed once.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

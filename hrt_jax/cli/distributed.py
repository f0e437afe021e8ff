"""The flags that make several processes one job."""

import argparse
import ipaddress
import os
import re
import socket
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
    """Joins the job that the flags name, if any. Call it before JAX computes."""
    by_hand = (args.coordinator, args.processes, args.process)
    if by_hand != (None, None, None):
        if None in by_hand or not 0 <= args.process < args.processes:
            raise InputError(
                "--coordinator HOST:PORT, --processes N and --process I go together, "
                "with I from 0 to N-1."
            )
        jax.distributed.initialize(
            *by_hand,
            coordinator_bind_address=_bind_address(args.coordinator),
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
    if processes.must_compile_together():
        processes.use_compilation_cache(False)
    # Now, since the first exchange has a much shorter time limit than later ones.
    _meet()
    if not processes.is_first():  # Results are printed once.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _bind_address(coordinator: str) -> str | None:
    """The narrowest address to listen on, as JAX lets anyone join. None is all."""
    parts = re.fullmatch(r"(\[[^\[\]]+\]|[^\[\]:]+):([0-9]{1,5})", coordinator)
    if not parts or not 0 < int(parts[2]) < 2**16:
        raise InputError(
            "--coordinator takes HOST:PORT, as in node1:7654 or [::1]:7654, "
            f"not {coordinator!r}."
        )
    host = parts[1].strip("[]").lower()
    is_address = bool(_addresses(host, socket.AI_NUMERICHOST))
    if is_address or "localhost" in host or host == "ip6-loopback":
        return coordinator
    # Debian maps a host's own name to 127.0.1.1, where other hosts cannot reach it.
    if any(ipaddress.ip_address(x).is_loopback for x in _addresses(host)):
        return None
    return coordinator


def _addresses(host: str, flags: int = 0) -> list[str]:
    try:
        return [str(x[4][0]) for x in socket.getaddrinfo(host, None, flags=flags)]
    except (socket.gaierror, UnicodeError):  # JAX retries: the name may yet appear.
        return []


def _meet() -> None:
    try:
        processes.wait_for_all()
    except jax.errors.JaxRuntimeError as error:
        # Gloo listens where its host's name points, and JAX has no setting for that.
        found = re.search(r"(?s)Gloo.*remote=\[(127\.[0-9.]+|::1)\]", str(error))
        if not found:
            raise
        raise InputError(
            f"Another process listens on {found[1]}, and cannot be reached there. For "
            "a job on the CPUs of several hosts, have /etc/hosts on each map its own "
            "name to an address that the others can reach."
        ) from error

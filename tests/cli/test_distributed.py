"""How a process joins a job. The other processes, the GPUs and the names are mocks."""

import argparse
import socket

import jax
import numpy as np
import pytest
from jax.experimental import multihost_utils

from hrt_jax.cli import distributed
from hrt_jax.compute import processes
from hrt_jax.errors import InputError

HOSTS = {
    "debian": ["127.0.1.1"],
    "mixed": ["192.0.2.1", "::1"],
    "node": ["192.0.2.1"],
    "localhost": ["::1", "127.0.0.1"],
    "localhost.localdomain": ["127.0.0.1"],
    "ip6-loopback": ["::1"],
}


@pytest.fixture
def join(monkeypatch):
    """Joins as the first of two processes, and returns `initialize`'s options."""
    options, look_up = {}, socket.getaddrinfo

    def addresses(host, port, flags=0):
        known = [host] if flags else HOSTS.get(host, [host])
        numeric = socket.AI_NUMERICHOST  # Asks no name server.
        return [x for one in known for x in look_up(one, port, flags=numeric)]

    monkeypatch.setattr(socket, "getaddrinfo", addresses)
    monkeypatch.setattr(
        jax.distributed, "initialize", lambda *_, **x: options.update(x)
    )
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    monkeypatch.setattr(multihost_utils, "sync_global_devices", lambda _: None)

    def join(coordinator=None):
        parser = argparse.ArgumentParser()
        distributed.add_flags(parser)
        by_hand = [f"--coordinator={coordinator}", "--processes=2", "--process=0"]
        flags = by_hand if coordinator else ["--distributed"]
        distributed.join(parser.parse_args(flags))
        return options

    return join


@pytest.fixture
def is_cached(tmp_path):
    """Compiles a new program, and says if it reached a cache folder of the user's."""
    settings = {
        "jax_compilation_cache_dir": str(tmp_path),
        "jax_persistent_cache_min_compile_time_secs": 0,
        "jax_enable_compilation_cache": True,
    }
    before = {name: jax.config.values[name] for name in settings}

    def apply(values):
        for name, value in values.items():
            jax.config.update(name, value)
        processes.use_compilation_cache(values["jax_enable_compilation_cache"])

    def is_cached():
        count = len(list(tmp_path.glob("jit_*")))
        jax.jit(lambda x: x + count)(1.0)
        return len(list(tmp_path.glob("jit_*"))) > count

    apply(settings)
    assert is_cached()
    yield is_cached
    apply(before)


@pytest.mark.parametrize(
    "host",
    [
        *("127.0.0.1", "127.0.1.1", "127.1", "[::1]", "[::ffff:127.0.0.1]"),
        *("localhost", "LocalHost", "localhost.localdomain", "ip6-loopback"),
        *("192.0.2.1", "[2001:db8::1]", "node", "unknown"),
    ],
)
def test_the_coordinator_listens_only_where_it_is_told_to(join, host):
    assert join(f"{host}:7654")["coordinator_bind_address"] == f"{host}:7654"


@pytest.mark.parametrize("host", ["debian", "mixed"])
def test_a_name_that_is_loopback_on_its_own_host_lets_other_hosts_join(join, host):
    assert join(f"{host}:7654")["coordinator_bind_address"] is None


@pytest.mark.parametrize(
    "text", ["node", "node:", ":7654", "node:0", "node:65536", "::1:7654", "[::1]"]
)
def test_a_coordinator_is_a_host_and_a_port(join, text):
    with pytest.raises(InputError, match="takes HOST:PORT"):
        join(text)


@pytest.mark.parametrize(
    ("peer", "kind", "message"),
    [
        ("127.0.1.1", InputError, "127.0.1.1.*/etc/hosts"),
        ("192.0.2.1", jax.errors.JaxRuntimeError, "refused"),
    ],
)
def test_a_peer_on_loopback_is_explained(join, monkeypatch, peer, kind, message):
    def refuse(_):
        raise jax.errors.JaxRuntimeError(
            "UNKNOWN: Gloo context initialization failed: timed out connecting: "
            f"SO_ERROR: Connection refused, remote=[{peer}]:11650$0"
        )

    monkeypatch.setattr(multihost_utils, "sync_global_devices", refuse)
    with pytest.raises(kind, match=message):
        join("node:7654")


@pytest.mark.parametrize("coordinator", [None, "node:7654"])
@pytest.mark.parametrize(
    ("backend", "count", "kept"),
    [("gpu", 2, False), ("gpu", 1, True), ("cpu", 2, True), ("tpu", 2, True)],
)
def test_only_a_job_of_several_gpu_processes_gives_up_the_cache(
    join, is_cached, monkeypatch, coordinator, backend, count, kept
):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    monkeypatch.setattr(jax, "process_count", lambda: count)
    join(coordinator)
    assert is_cached() == kept


@pytest.mark.parametrize("enabled", [True, False])
def test_the_library_leaves_the_cache_as_it_found_it(is_cached, monkeypatch, enabled):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    processes.use_compilation_cache(enabled)

    def exchange(value):
        assert not is_cached()
        return np.stack([value, value])

    monkeypatch.setattr(multihost_utils, "sync_global_devices", exchange)
    monkeypatch.setattr(multihost_utils, "process_allgather", exchange)
    processes.wait_for_all()
    assert processes.from_all(3) == [3, 3]
    with pytest.raises(KeyboardInterrupt), processes.compiling_together():
        raise KeyboardInterrupt
    assert is_cached() == enabled

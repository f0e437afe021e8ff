"""Resumable downloads with retries."""

import http.client
import math
import re
from collections.abc import Callable
from pathlib import Path

import requests
from urllib3 import BaseHTTPResponse, Retry, exceptions

from hrt_jax.io.progress import note, progress_bar

# Waits 0, 2, 4, 8, 16 and 32 seconds, or as long as the server asks.
_RETRY = Retry(
    total=6,
    backoff_factor=1,
    status_forcelist=(408, 429, *range(500, 600)),
    retry_after_max=120,
)
_CONNECT_SECONDS = 5
_STALL_SECONDS = 30
_MEGABYTE = 10**6
_MESSAGE_BYTES = 10_000  # No archive is this small.


class DownloadError(Exception):
    """Why an address did not give the file, in a few words."""


def download(url: str, path: Path, is_intact: Callable[[Path], bool]) -> None:
    """Downloads or resumes `path`. Keeps a partial file, and deletes a corrupt one."""
    # Resumed bytes may be of a file that the server has since replaced. Checking the
    # content finds that out even where ETag and If-Range are missing or ignored.
    for _ in range(2):
        resumed = _fetch(url, path)
        if is_intact(path):
            return
        path.unlink()
        if not resumed:
            break
        note("The resumed download has the wrong checksum. Starting it again")
    raise DownloadError("wrong checksum: the file is damaged, or another version")


def size_on_disk(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _fetch(url: str, path: Path) -> bool:
    """Downloads with retries. Returns whether earlier bytes were resumed.

    requests' own `Retry` would not do: it ends once the headers have come.
    """
    retry, furthest, has_answered = _RETRY, size_on_disk(path), False
    while True:
        refusal = None
        try:
            with _request(url, size_on_disk(path)) as response:
                has_answered, status = True, response.status_code
                if status == 416 and size_on_disk(path):  # Nothing follows our bytes.
                    return True
                if status in (200, 206):
                    _save(response, path)
                    return status == 206
            refusal, cause = response.raw, f"HTTP {status} {response.reason}".strip()
            is_transient = retry.is_retry("GET", status)
        except (requests.RequestException, exceptions.HTTPError) as error:
            cause = _first_cause(error)
            # Waiting helps when the network drops out, not when there is none.
            is_transient = has_answered or not _failed_to_connect(error)
        if not is_transient:
            raise DownloadError(cause)
        # Fetching the same bytes again from a server that ignores Range is no progress.
        if size_on_disk(path) > furthest:
            retry, furthest = _RETRY, size_on_disk(path)
        try:
            retry = retry.increment("GET", url)
        except exceptions.MaxRetryError as error:
            raise DownloadError(cause) from error
        note(f"Trying again after: {cause}")
        _wait(retry, refusal)


def _request(url: str, start: int) -> requests.Response:
    # Ranges count the bytes as they are sent, so those must be the file's own.
    headers = {"Accept-Encoding": "identity"}
    if start:
        headers["Range"] = f"bytes={start}-"
    timeout = _CONNECT_SECONDS, _STALL_SECONDS
    return requests.get(url, headers=headers, stream=True, timeout=timeout)


def _save(response: requests.Response, path: Path) -> None:
    # A hotel's login page must not take the place of gigabytes.
    if response.headers.get("Content-Type", "").startswith("text/html"):
        raise DownloadError("a web page came instead of the file")
    start, total = 0, response.raw.length_remaining or 0
    if response.status_code == 200 and 0 < total < min(
        size_on_disk(path), _MESSAGE_BYTES
    ):
        raise DownloadError("a short message came instead of the file")
    content_range = response.headers.get("Content-Range", "")
    if span := re.fullmatch(r"bytes (\d+)-\d+/(\d+)", content_range):
        start, total = map(int, span.groups())
    bar = progress_bar(
        "Downloading", total=_megabytes(total), done=_megabytes(start), unit="MB"
    )
    with bar, path.open("ab") as file:
        file.truncate(start)
        # Unlike iter_content, read1 loses no bytes that came just before a stall.
        while block := response.raw.read1(_MEGABYTE, decode_content=False):
            file.write(block)
            file.flush()
            bar.update(_megabytes(file.tell()) - bar.n)
    if size_on_disk(path) < total:
        raise requests.ConnectionError("the server sent only a part")


def _megabytes(size: int) -> int:
    return math.ceil(size / _MEGABYTE)


def _wait(retry: Retry, refusal: BaseHTTPResponse | None) -> None:
    try:
        retry.sleep(refusal)
    except exceptions.InvalidHeader:  # Its Retry-After is neither seconds nor a date.
        retry.sleep()


def _failed_to_connect(error: Exception) -> bool:
    """Whether DNS, the connection, a proxy or TLS failed, before any response."""
    return isinstance(error.__context__, exceptions.MaxRetryError)


def _first_cause(error: BaseException) -> str:
    while earlier := error.__cause__ or error.__context__:
        error = earlier
        if isinstance(error, http.client.IncompleteRead):
            return "the connection was dropped"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__

"""Compiled programs on disk, so that a restart need not compile them again."""

import contextlib
import hashlib
import logging
import os
from pathlib import Path

from ..atomic_write import write_atomically

log = logging.getLogger(__name__)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class BinaryCache:
    """Bounded, least recently used out first, and safe to share between processes.

    A file is its SHA-256 and then the binary: drivers crash on a damaged one rather than refuse it.
    """

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._folder = folder
        self._max_bytes = max_bytes

    def is_empty(self) -> bool:
        return not any(self._folder.glob("*"))

    def load(self, key: str) -> bytes | None:
        path = self._folder / key
        try:
            content = path.read_bytes()
        except OSError:
            return None
        with contextlib.suppress(OSError):  # A read-only cache still serves.
            os.utime(path)
        binary = content[_CHECKSUM_BYTES:]
        return binary if hashlib.sha256(binary).digest() == content[:_CHECKSUM_BYTES] else None

    def store(self, key: str, binary: bytes) -> None:
        try:
            write_atomically(self._folder / key, hashlib.sha256(binary).digest() + binary, 0o600)
            self._trim()
        except OSError as error:
            log.warning("A compiled program was not saved: %s", error)

    def _trim(self) -> None:
        files = []
        for entry in os.scandir(self._folder):
            with contextlib.suppress(FileNotFoundError):  # Another process is trimming too.
                files.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
        total = 0
        for _, size, path in sorted(files, reverse=True):
            total += size
            if total > self._max_bytes:
                Path(path).unlink(missing_ok=True)

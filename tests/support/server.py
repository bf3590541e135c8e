"""A real server in a process of its own."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

START_SECONDS = 120


class Server:
    """`convpool serve` on a free loopback port, unless `flags` name one. Use it as a context manager."""

    def __init__(self, *flags, env=None):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "server.log")
        command = [sys.executable, "-m", "convpool_server", "serve", "--port", "0", *map(str, flags)]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | (env or {}))
        deadline = time.monotonic() + START_SECONDS
        while not (listening := re.search(r"http://[\d.]+:(\d+)", self.log)):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.process.kill()
                raise RuntimeError(f"the server did not start:\n{self.log}")
            time.sleep(0.05)
        self.port = int(listening[1])
        self.url = f"http://127.0.0.1:{self.port}"

    @property
    def log(self):
        return self._log.read_text()

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._folder:
            self.stop()

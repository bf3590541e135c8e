"""Operators, the function pool, workers and devices. Nothing here knows of HTTP."""

import os

# pyopencl reads this when it is imported. Its own disk cache has no bound; see binaries.py for ours.
os.environ.setdefault("PYOPENCL_NO_CACHE", "1")

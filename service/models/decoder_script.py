"""The child of decoders.py. It imports only the SDK, so that it starts quickly.

Its standard input is a socket. Each message, either way, is its length in 8 bytes and then a pickle.
"""

import contextlib
import pickle
import socket
import warnings

import convpool._pictures.decoding
import convpool._pictures.fitting  # noqa: F401  Before it says that it is ready.
from convpool._pictures import Fitted, Recipe

_MOST_BYTES = 2**26  # For one picture. The server decodes larger ones itself, and counts their memory.


def _fitted(recipe: Recipe, data: bytes) -> Fitted | None:
    """The server meets any refusal again when it decodes the picture itself."""
    try:
        file, needed = recipe.open(data)
        return recipe.fit(file) if needed <= _MOST_BYTES else None
    except Exception:
        return None


def _serve() -> None:
    warnings.simplefilter("ignore")  # Pillow's, about odd files, would reach the server's log unformatted.
    server = socket.socket(fileno=0)
    requests = server.makefile("rb")
    server.sendall(bytes(8))
    while size := int.from_bytes(requests.read(8)):
        reply = pickle.dumps(_fitted(*pickle.loads(requests.read(size))), pickle.HIGHEST_PROTOCOL)
        server.sendall(len(reply).to_bytes(8) + reply)


if __name__ == "__main__":
    with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):  # The server has gone.
        _serve()

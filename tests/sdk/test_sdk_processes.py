"""The SDK across process boundaries."""

import pickle
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from convpool import Code, QTensor, Status, StatusError, TensorSpec

# In a process of its own, because pytest's may have OpenCL's threads, which a fork would lose.
POOL_OF_PROCESSES = """
    import multiprocessing, sys
    from concurrent.futures import ProcessPoolExecutor
    import numpy as np
    from convpool import Client, StatusError

    client = Client(sys.argv[1], retries=0, timeout=60)

    def maximum(value, size=2):
        return client.pool2d(np.full((2, 2, 1), float(value)), layout="NHWC", kind="max", size=size).item()

    if __name__ == "__main__":
        assert maximum(7) == 7  # Leaves a connection open, for a fork to inherit.
        with ProcessPoolExecutor(2, multiprocessing.get_context(sys.argv[2])) as pool:
            assert list(pool.map(maximum, range(100))) == list(range(100))
            refusal = pool.submit(maximum, 1, size=0).exception()
        assert isinstance(refusal, StatusError) and refusal.status.field == "config.size", refusal
        assert maximum(8) == 8
"""


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_a_pool_of_processes_uses_one_global_client(server, tmp_path, start_method):
    script = tmp_path / "pool.py"
    script.write_text(textwrap.dedent(POOL_OF_PROCESSES))
    subprocess.run([sys.executable, script, server.url, start_method], check=True)


def test_a_status_error_pickles():
    error = StatusError(Status(Code.INVALID_ARGUMENT, "too small", "config.size"))
    copy = pickle.loads(pickle.dumps(error))
    assert copy.status == error.status
    assert str(copy) == "INVALID_ARGUMENT at config.size: too small"


def test_tensors_pickle():
    spec = TensorSpec("int8", (None, 2), [0.5, 0.25], 3)
    tensor, spec_copy = pickle.loads(pickle.dumps((QTensor(np.int8([1, 2]), 0.5, 3), spec)))
    assert (tensor.data.tolist(), tensor.scale, tensor.zero_point) == ([1, 2], 0.5, 3)
    assert spec_copy == spec

"""How close a result has to be to the oracle's, and why."""

import math

import numpy as np

from .quantisation import array_of, is_quantised

# The largest relative error of one rounding.
FLOAT32_ROUNDING = 2.0**-24
FLOAT16_ROUNDING = 2.0**-11

# OpenCL allows exp, tanh and erf up to 16 units in the last place, which is 32 roundings.
FUNCTION_ROUNDINGS = 32

# The errors of a float32 sum add up like a random walk, so they grow as the root of the number of terms.
ROUNDINGS_PER_ROOT_TERM = 2

# A float32 sum lands on the other side of a float16 tie only now and then, while a store that truncates, or a
# sum kept in float16, moves about half of all values. The spare elements are for tiny tensors.
FLOAT16_MOVED_SHARE = 0.2
FLOAT16_MOVED_SPARE = 4


def assert_matches(actual, expected, *, exact=False, terms=1024, magnitude=None, stages=1):
    """Compare arrays, quantised tensors or tuples of them: shape, dtype, quantisation and values.

    Integers have to be equal, and NaNs and infinities in the same places. The error allowed in a float is
    relative to the whole tensor, because a sum that cancels is no more accurate for being small.

    exact: floats have to be equal too, as for max pooling and the reshapes.
    terms: how many values were summed into each output.
    magnitude: the size of the sums, when the largest expected value understates it, as it may in a result
        of a few elements or after a saturating activation.
    stages: how many operators ran in a chain, each storing its result in the tensor's dtype.
    """
    if isinstance(expected, tuple | list):
        assert isinstance(actual, tuple | list), f"expected {len(expected)} results, got one"
        assert len(actual) == len(expected), f"expected {len(expected)} results, got {len(actual)}"
        for got, wanted in zip(actual, expected, strict=True):
            assert_matches(got, wanted, exact=exact, terms=terms, magnitude=magnitude, stages=stages)
        return

    assert is_quantised(actual) == is_quantised(expected), "only one of the two is quantised"
    if is_quantised(expected):
        np.testing.assert_array_equal(np.float32(actual.scale), np.float32(expected.scale), "scale")
        np.testing.assert_array_equal(actual.zero_point, expected.zero_point, "zero point")
    actual, expected = array_of(actual), array_of(expected)
    assert actual.shape == expected.shape, f"shape {actual.shape}, expected {expected.shape}"
    assert actual.dtype == expected.dtype, f"dtype {actual.dtype}, expected {expected.dtype}"

    differs = (actual != expected) & ~(np.isnan(actual) & np.isnan(expected))
    if exact or expected.dtype.kind != "f":
        _assert_none(differs, actual, expected, "differ")
        return
    finite = np.isfinite(actual) & np.isfinite(expected)
    _assert_none(differs & ~finite, actual, expected, "disagree on NaN or infinity")

    got, wanted = (np.where(finite, values, 0).astype(np.float64) for values in (actual, expected))
    magnitude = max(magnitude or 0, np.abs(wanted).max(initial=0))
    roundings = FUNCTION_ROUNDINGS + ROUNDINGS_PER_ROOT_TERM * math.sqrt(terms)
    # A device may flush float32 denormals to zero.
    allowed = stages * roundings * FLOAT32_ROUNDING * magnitude + float(np.finfo(np.float32).tiny)
    if expected.dtype == np.float16:
        # Two close sums can round to neighbouring halves, and later stages inherit such a step.
        step = np.maximum(2 * FLOAT16_ROUNDING * np.abs(wanted), np.finfo(np.float16).smallest_subnormal)
        allowed = allowed + step + (stages - 1) * 2 * FLOAT16_ROUNDING * magnitude
    _assert_none(np.abs(got - wanted) > allowed, actual, expected, "are out of tolerance")

    if expected.dtype == np.float16 and stages == 1:
        # Near zero a float16 step is finer than the error of the sum, so those values may all move.
        moved = differs & (step > 8 * roundings * FLOAT32_ROUNDING * magnitude)
        if moved.sum() > FLOAT16_MOVED_SHARE * moved.size + FLOAT16_MOVED_SPARE:
            _assert_none(moved, actual, expected, "are a step off, too many for one rounding to nearest")


def _assert_none(wrong, actual, expected, complaint):
    if wrong.any():
        first = tuple(int(i) for i in np.unravel_index(wrong.argmax(), wrong.shape))
        raise AssertionError(
            f"{wrong.sum()} of {wrong.size} elements {complaint}; "
            f"the first, at {first}, is {actual[first]} and should be {expected[first]}"
        )

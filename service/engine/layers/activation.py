"""Activations: their config, their form in a kernel, and their value on the host for 8-bit tables."""

import math
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from convpool._tensor import Array

from ..planning.schema import Bound, Float32, Schema, any_case, spelled_as


class _Kind(NamedTuple):
    code: int  # As in cl/common/activation.h.
    parameters: dict[str, float | None]  # With their defaults; None if required.
    function: Callable[[Array, float, float], Array]


def _plain(code: int, function: Callable[[Array], Array]) -> _Kind:
    return _Kind(code, {}, lambda x, a, b: function(x))


def _stepped(code: int, function: Callable[[Array], Array]) -> _Kind:
    """The side of a step on which a code falls is decided in float32, as when it is dequantised first."""
    return _plain(code, lambda x: function(x.astype(np.float32)))


def _logistic(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


_erf, _erfc = (np.vectorize(function, otypes=[np.float64]) for function in (math.erf, math.erfc))
_SELU_DEFAULTS: dict[str, float | None] = {"a": 1.67326319217681884765625, "b": 1.05070102214813232421875}

IDENTITY, CLAMP, LOGISTIC, HARD_SIGMOID = 0, 1, 4, 10
_KINDS = {
    "identity": _plain(IDENTITY, lambda x: x),
    "relu": _Kind(CLAMP, {}, np.clip),
    "relu6": _Kind(CLAMP, {}, np.clip),
    "bounded_relu": _Kind(CLAMP, {"a": None}, np.clip),
    "lu_bounded_relu": _Kind(CLAMP, {"a": None, "b": None}, np.clip),
    "clamp": _Kind(CLAMP, {"min": -math.inf, "max": math.inf}, np.clip),
    "linear": _Kind(2, {"a": None, "b": None}, lambda x, a, b: a * x + b),
    "leaky_relu": _Kind(3, {"a": None}, lambda x, a, b: np.where(x > 0, x, a * x)),
    "logistic": _plain(LOGISTIC, _logistic),
    "tanh": _Kind(5, {"a": 1.0, "b": 1.0}, lambda x, a, b: a * np.tanh(b * x)),
    "soft_relu": _plain(6, lambda x: np.logaddexp(0, x)),
    "elu": _Kind(7, {"a": 1.0}, lambda x, a, b: np.where(x > 0, x, a * np.expm1(x))),
    "abs": _plain(8, np.abs),
    "hard_swish": _plain(9, lambda x: x * np.clip(x + 3, 0, 6) / 6),
    "hard_sigmoid": _Kind(HARD_SIGMOID, {"a": 1 / 6, "b": 0.5}, lambda x, a, b: np.clip(a * x + b, 0, 1)),
    "square": _plain(11, np.square),
    "sqrt": _plain(12, np.sqrt),
    "swish": _Kind(13, {"a": 1.0}, lambda x, a, b: x * _logistic(a * x)),
    "gelu": _plain(14, lambda x: x * _erfc(-x / math.sqrt(2)) / 2),
    "gelu_tanh": _plain(15, lambda x: x * _logistic(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))),
    "mish": _plain(16, lambda x: x * np.tanh(np.logaddexp(0, x))),
    "selu": _Kind(17, _SELU_DEFAULTS, lambda x, a, b: b * np.where(x > 0, x, a * np.expm1(x))),
    "celu": _Kind(18, {"a": 1.0}, lambda x, a, b: np.where(x >= 0, x, a * np.expm1(x / a))),
    "softsign": _plain(19, lambda x: x / (1 + np.abs(x))),
    "thresholded_relu": _Kind(20, {"a": 1.0}, lambda x, a, b: np.where(x.astype(np.float32) <= a, 0, x)),
    "negate": _plain(21, np.negative),
    "exp": _plain(22, np.exp),
    "log": _plain(23, np.log),
    "erf": _plain(24, _erf),
    "reciprocal": _plain(25, np.reciprocal),
    "rsqrt": _plain(26, lambda x: 1 / np.sqrt(x)),
    "floor": _stepped(27, np.floor),
    "ceil": _stepped(28, np.ceil),
    "round": _stepped(29, np.rint),
    "sign": _plain(30, np.sign),
    "sin": _plain(31, np.sin),
    "cos": _plain(32, np.cos),
    "tan": _plain(33, np.tan),
    "atan": _plain(34, np.arctan),
}
ACTIVATION_NAMES = tuple(_KINDS)
_Name = Annotated[str, Field(json_schema_extra={"enum": list(_KINDS)})]


class Activation(Schema):
    name: Annotated[_Name, any_case(*_KINDS)]
    a: Float32 | None = None
    b: Float32 | None = None
    min: Bound | None = None
    max: Bound | None = None

    @model_validator(mode="after")
    def _check_parameters(self) -> Self:
        taken = _KINDS[self.name].parameters
        for key in ("a", "b", "min", "max"):
            if key not in taken and getattr(self, key) is not None:
                raise ValueError(f"{self.name} takes {' and '.join(taken) or 'no parameters'}, not {key}")
            if key in taken and taken[key] is None and getattr(self, key) is None:
                raise ValueError(
                    f'{self.name} needs its parameter {key}, as in {{"name": "{self.name}", "{key}": 1}}'
                )
        low, high = self.parameters
        if self.code == CLAMP and low > high:
            hint = "; a is the upper bound" if "a" in taken else ""
            raise ValueError(f"the lower bound {low} is above the upper bound {high}{hint}")
        return self

    @property
    def rectifies(self) -> bool:
        """Whether every negative value gives what zero gives."""
        return self.code == CLAMP and self.parameters[0] >= 0

    @property
    def code(self) -> int:
        return _KINDS[self.name].code

    @property
    def parameters(self) -> tuple[float, float]:
        """The kernel's a and b, which for every kind of clamp are the lower and the upper bound."""
        taken = _KINDS[self.name].parameters
        given: list[Any] = [
            default if getattr(self, key) is None else getattr(self, key) for key, default in taken.items()
        ]
        a, b, *_ = (*given, 0.0, 0.0)
        unbounded = (-math.inf, math.inf)
        bounds = {"identity": unbounded, "relu": (0.0, math.inf), "relu6": (0.0, 6.0)}
        return {**bounds, "bounded_relu": (0.0, a), "lu_bounded_relu": (b, a)}.get(self.name, (a, b))

    @property
    def only_bounds(self) -> bool:
        return self.code in (IDENTITY, CLAMP)

    def evaluate(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            return _KINDS[self.name].function(x, *self.parameters)


def _from_name(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


NO_ACTIVATION = Activation(name="identity")
ActivationField = Annotated[Activation, spelled_as(_Name | Activation, _from_name)]

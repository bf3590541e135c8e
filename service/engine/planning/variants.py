"""The ways to compute a layer, and choosing among them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeAlias, TypeVar

from .tensor import Tensor

if TYPE_CHECKING:
    from .plan import Plan

Work = TypeVar("Work", contravariant=True)


@dataclass(frozen=True)
class Variant(ABC, Generic[Work]):
    """One way to compute a layer. `Work` is the checked layer with its operands.

    A kernel family is a frozen dataclass beneath this one, and its fields are its own parameters, all
    integers. Its class method `offers` yields the variants that can compute a layer, the likeliest to be
    fastest first. To offer one is a promise that it is right.
    """

    # The tuning cache stores this and the fields' names, so renaming a released one needs a migration.
    family: ClassVar[str]
    is_general: ClassVar[bool] = False  # It computes any layer, slowly.

    @abstractmethod
    def launch(self, plan: "Plan", work: Work) -> Tensor:
        """Adds its launches to the plan, and returns the result."""

    @abstractmethod
    def __str__(self) -> str:
        """The end of its kernel's name in a profile."""


AnyVariant: TypeAlias = Variant[Any]


class LayerKey(NamedTuple):
    name: str  # All that describes the layer but its batch and its scales. The tuning cache stores it.
    batch: int


class Choice(NamedTuple):
    layer: LayerKey
    variant: AnyVariant


# Picks one of the variants that are offered for a layer. The first is the default.
Chooser: TypeAlias = Callable[[LayerKey, Iterator[AnyVariant]], AnyVariant]


def first_variant(_layer: LayerKey, variants: Iterator[AnyVariant]) -> AnyVariant:
    return next(variants)

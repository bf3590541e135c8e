"""One version of a model, ready on the devices."""

import asyncio
import contextlib
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from convpool import StatusError
from convpool._pictures import Feed

from ..engine.graph.definition import Definition
from ..engine.planning.refusals import renamed_fields
from ..engine.runtime.engine import Engine
from ..engine.runtime.function_pool import Function
from .source import ModelSource, Shapes, Signature
from .threads import Threads

_SIGNATURES_INHERITED = 4


class ModelVersion:
    """It never changes what it computes, so a request that keeps one sees no mixture of old and new.

    It can still be run after `retire`, and its memory goes with the last request that has it.
    """

    def __init__(
        self, name: str, version: str, source: ModelSource, engine: Engine, threads: Threads, most_sizes: int
    ) -> None:
        self.name, self.version, self.source = name, version, source
        self.inputs, self.outputs = source.network.inputs, source.network.outputs
        self._engine, self._threads, self._most_sizes = engine, threads, most_sizes
        self.function: Function | None = None
        """For the example's shapes, if there are any. It is the only one of a model with no free size."""
        self._example_key: Hashable = None
        self._others: OrderedDict[Hashable, tuple[Signature, Function]] = OrderedDict()  # Latest used last.
        self._preparing: weakref.WeakValueDictionary[Hashable, asyncio.Lock] = weakref.WeakValueDictionary()
        self._retired = False

    def labels_for(self, output: str) -> Sequence[str]:
        return self.source.labels_for(output)

    async def function_for(
        self, shapes: Shapes, pixel_dtypes: Mapping[str, str] | None = None, outputs: Sequence[str] = ()
    ) -> Function:
        """Raises what is wrong with the shapes. A new size is planned anew, and shares the weights."""
        return await self._function(Signature(shapes, pixel_dtypes or {}, tuple(outputs)))

    async def decode(
        self, pictures: Mapping[str, bytes], reserve: Callable[[int], AbstractContextManager[Any]]
    ) -> Feed:
        """`reserve` is given the bytes of memory that decoding takes, before it begins, and may refuse."""
        reader, pool, decoders = self.source.pictures, self._threads.decoding, self._threads.decoders
        for name in pictures:
            if not reader.has_size_rule(name):
                await self._threads.importing.run(reader.size_rule, name)
        recipes = {name: reader.recipe(name) for name in pictures}
        if len(pictures) == 1:  # Several are counted together, against the limit on memory.
            [(name, data)] = pictures.items()
            if fitted := await decoders.fit(recipes[name], data):
                return reader.feed({}, {name: fitted})
        with decoders.left_to_a_thread():
            async with pool.turn:
                opened = {name: await pool.run(recipes[name].open, data) for name, data in pictures.items()}
                with reserve(sum(size for _, size in opened.values())):
                    each = {
                        name: await pool.run_to_the_end(recipes[name].fit, opened[name][0]) for name in opened
                    }
        return reader.feed({}, each)

    async def warm(self, definition: Definition | None, previous: "ModelVersion | None") -> None:
        """Makes and runs the example's function, of `definition`, and those that callers will want next."""
        source, example = self.source, self.source.example()
        try:
            if example and definition:
                self.function = await self._engine.create(definition, pin=True)
                self._example_key = self._key(example)
                await self._run_once(self.function)
                if source.settings.picture is not None or (source.labels and source.pictures.inputs):
                    for name in source.pictures.inputs:
                        await self._threads.loading.run(source.pictures.size_rule, name)
                    pixel_dtypes = dict.fromkeys(source.pictures.inputs, "uint8")
                    await self._run_once(await self.function_for(example.shapes, pixel_dtypes))
            for signature, _ in list(previous._others.values())[-_SIGNATURES_INHERITED:] if previous else ():
                with contextlib.suppress(StatusError):  # The new version may take other inputs.
                    await self._function(signature)
        except BaseException:
            self.retire()
            raise

    def retire(self) -> None:
        self._retired = True
        for function in filter(None, (self.function, *(function for _, function in self._others.values()))):
            self._engine.unpin(function)

    def _key(self, signature: Signature) -> Hashable:
        key = self.source.network.key_for(signature.shapes)
        if signature.outputs:  # These are imported for exact shapes.
            key = (
                signature.outputs,
                frozenset((name, tuple(shape)) for name, shape in signature.shapes.items()),
            )
        return key, frozenset(signature.pixel_dtypes.items())

    async def _function(self, signature: Signature) -> Function:
        key = self._key(signature)
        if self.function and key == self._example_key:
            return self.function
        if key not in self._others:
            # The first request does the work, so that it ends if nobody is left to wait for it.
            async with self._preparing.setdefault(key, asyncio.Lock()):
                if (key := self._key(signature)) not in self._others:
                    return await self._prepare(signature)
        self._others.move_to_end(key)
        return self._others[key][1]

    async def _prepare(self, signature: Signature) -> Function:
        definition = await self._threads.importing.run(self.source.define, signature)
        key = self._key(signature)  # Importing may have shown that the batch cannot stay free.
        # The steps are the importer's, and no field of the caller's request.
        with renamed_fields({"config": "inputs"}, f"for inputs of {_shown(signature.shapes)}: "):
            function = await self._engine.create(definition, pin=True)
        if self._retired or key in self._others:
            self._engine.unpin(function)
            return function
        self._others[key] = signature, function
        if len(self._others) > self._most_sizes:
            _, (_, oldest) = self._others.popitem(last=False)
            self._engine.unpin(oldest)
        return function

    async def _run_once(self, function: Function) -> None:
        inputs = function.definition.inputs.items()
        zeros = {name: info.to_wire(np.zeros(info.shape, info.dtype)) for name, info in inputs}
        await self._engine.run(function, zeros)


def _shown(shapes: Shapes) -> str:
    return " and ".join(str(list(shape)) for shape in shapes.values())

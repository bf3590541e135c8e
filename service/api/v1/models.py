"""The routes that describe and run the repository's models."""

import itertools
import math
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qs

from fastapi import Response

from convpool import TensorSpec
from convpool._scores import is_scores, real_values, top
from convpool._wire.codec import WireTensor, encode_tensor, from_base64

from ...engine.planning.refusals import exhausted, invalid, parse, show
from ...engine.runtime.function_pool import Function
from ...models import ModelVersion
from ..bodies import read_body
from ..context import BYTES_PER_VALUE, RequestContext
from ..media import JSON, MSGPACK
from ..pictures import UPLOADS, decode_pictures, read_upload, upload_type
from ..replies import BadRequestError, reply
from ..routing import Router
from ..running import run_for, timed
from .model_schemas import ModelReply, ModelRunBody, ModelRunReply, ModelsReply, RunQuery
from .running import read_inputs, run_body

router = Router("/v1/models", tag="models")
_EXAMPLE = {"name": "mobilenet"}
_VALUES_PER_CLASS = 7  # A map, with three keys and their values.
_RANKED_ON_THE_LOOP = 2048  # So few scores take less time than handing them to another thread.


@router.route("GET", "", reply=ModelsReply)
async def list_models(request: RequestContext) -> Response:
    """Lists the models that are being served."""
    return reply(request, {"models": [_summary(model) for model in request.models]})


@router.route("GET", "/{name}", reply=ModelReply, path_examples=_EXAMPLE)
async def describe_model(request: RequestContext) -> Response:
    """Describes a model, with its labels and the tensors of its file."""
    model = request.models.find(request.path_params["name"])
    network = model.source.network
    kinds = {name: operation.kind for operation in network.operations for name in operation.outputs}
    described = _describe(await request.engine.aside(lambda: network.tensors))
    tensors = [{"name": name, "op": kinds.get(name)} | tensor for name, tensor in described.items()]
    return reply(request, _summary(model) | {"labels": model.source.labels, "tensors": tensors})


@router.route(
    "POST",
    "/{name}/run",
    query=RunQuery,
    body=ModelRunBody,
    uploads=UPLOADS,
    reply=ModelRunReply,
    path_examples=_EXAMPLE,
)
async def run_model(request: RequestContext) -> Response:
    """Runs a model, on tensors or on a picture."""
    model = request.models.find(request.path_params["name"])
    request.model = model.name, model.version
    query = _read_query(request)
    tensors, files, profile = await _read_inputs(request, model)
    shapes: dict[str, Any] = {name: _shape(name, tensor) for name, tensor in tensors.items()}
    info: dict[str, Any] = {"version": model.version}
    pixel_dtypes = {}
    if files:
        feed, pixels = await decode_pictures(request, model, files)
        tensors, shapes, pixel_dtypes = tensors | pixels, shapes | feed.shapes, feed.pixel_dtypes
        info["pictures"] = feed.placements
    request.lap("decode")

    function = await model.function_for(shapes, pixel_dtypes, query.outputs)
    ranked = [name for name in function.outputs if query.top and _is_scores(model, function, name)]
    whole = [name for name in function.outputs if name not in ranked]
    as_json = whole if request.formats.spells_values else ()
    result = await run_for(request, function, tensors, json_outputs=as_json, profile=profile or query.profile)
    body = run_body(request, function, result, whole, cached=True)
    body["info"] |= info
    if query.top:
        scores = {name: function.outputs[name].to_wire(result.outputs[name]) for name in ranked}
        body = {"top": await _top(request, model, scores, query.top)} | body
        if warning := model.source.warning:
            body["info"]["warning"] = warning
    # A function shortens a very long name.
    names = dict(zip(function.outputs, dict.fromkeys(query.outputs) or model.outputs, strict=True))
    for part in body.keys() - {"info"}:
        body[part] = {names[name]: value for name, value in body[part].items()}
    return timed(request, reply(request, body))


def _read_query(request: RequestContext) -> RunQuery:
    given = parse_qs(request.scope["query_string"].decode("latin-1"), keep_blank_values=True)
    return parse(RunQuery, {key: given[key] if key == "outputs" else given[key][-1] for key in given}, "")


async def _read_inputs(
    request: RequestContext, model: ModelVersion
) -> tuple[dict[str, WireTensor], dict[str, bytes], bool]:
    """The tensors, the picture files, and whether the body asks for a profile."""
    if upload_type(request):
        return {}, await read_upload(request, model, RunQuery.model_fields), False
    if request.formats.body is None:
        kinds, declared = ", ".join((MSGPACK, JSON, *UPLOADS)), show(request.header(b"content-type"))
        raise BadRequestError(f"Content-Type must be one of {kinds}, got {declared}", 415)
    body = await read_body(request, ModelRunBody)
    tensors = await read_inputs(request, body)
    for name in body.pictures.keys() & tensors.keys():
        raise invalid(f"pictures.{name}", f"{show(name)} is given both as a picture and as a tensor")
    files = await request.engine.aside(_files, body.pictures) if body.pictures else {}
    return tensors, files, body.profile


def _files(pictures: Mapping[str, Any]) -> dict[str, bytes]:
    files = {}
    for name, file in pictures.items():
        if not isinstance(file, str | bytes | memoryview):
            raise invalid(f"pictures.{name}", f"expected a file as bytes or base64, got {show(file)}")
        files[name] = from_base64(file, f"pictures.{name}") if isinstance(file, str) else bytes(file)
    return files


def _shape(name: str, tensor: WireTensor) -> tuple[int, ...]:
    if tensor.data is None:
        raise invalid(f"inputs.{name}.data", "data is required for a run")
    return tensor.data.shape


def _is_scores(model: ModelVersion, function: Function, name: str) -> bool:
    """By the model's own description, so that the reply has the same form at every size."""
    info = function.outputs[name]
    return is_scores(model.outputs.get(name) or TensorSpec(info.dtype, info.declared_shape))


async def _top(
    request: RequestContext, model: ModelVersion, scores: Mapping[str, WireTensor], count: int
) -> dict[str, Any]:
    arrays = {name: tensor.data for name, tensor in scores.items() if tensor.data is not None}
    values = _VALUES_PER_CLASS * sum(min(array.size, len(array) * count) for array in arrays.values())
    if values > (limit := request.settings.max_values):
        raise exhausted(
            "top", f"the reply would hold {values} values, past the limit of {limit} (max_values)"
        )
    request.hold(values * BYTES_PER_VALUE)

    def rank() -> dict[str, Any]:
        ranked: dict[str, Any] = {}
        for name, array in arrays.items():
            real = real_values(array, scores[name].scale, scores[name].zero_point)
            ranked[name] = top(real, model.labels_for(name), count)
            for entry in itertools.chain(*ranked[name]):
                if request.formats.reply == JSON and not math.isfinite(entry["score"]):
                    entry["score"] = None
        return ranked

    is_quick = sum(array.size for array in arrays.values()) + values <= _RANKED_ON_THE_LOOP
    return rank() if is_quick else await request.engine.aside(rank)


def _describe(specs: Mapping[str, TensorSpec]) -> dict[str, Any]:
    return {
        name: encode_tensor(WireTensor(spec.dtype, tuple(spec.shape), spec.scale, spec.zero_point))
        for name, spec in specs.items()
    }


def _summary(model: ModelVersion) -> dict[str, Any]:
    function, pictures = model.function, model.source.pictures.inputs
    return {
        "name": model.name,
        "version": model.version,
        "id": function.definition.id if function else None,
        "op": "pipeline",
        "inputs": _describe(model.inputs),
        "outputs": _describe(model.outputs),
        "pictures": {name: {"layout": "NCHW" if pictures[name].planar else "NHWC"} for name in pictures},
        "optimized": function.optimized if function else False,
        "device_bytes": function.device_bytes if function else 0,
    }

"""Writing a classifier as ONNX."""

import json
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import atomic
from ulda_jax.augment.pipeline import to_unit_range
from ulda_jax.backbones import cpu
from ulda_jax.backbones.base import infer
from ulda_jax.store.combined import AnyModel
from ulda_jax.store.describing import describe_model
from ulda_jax.store.model import Model
from ulda_jax.store.packing import networks

OPSET = 21
"""Left to the converter, it would rise with its releases, and shut out older runtimes."""


def export_onnx(
    path: Path,
    model: AnyModel,
    decide: Callable[[Array], Sequence[Array]],
    outputs: Sequence[str],
    about: Mapping[str, Any],
) -> None:
    """Write `decide(features)` as a function of pixels, if onnxruntime then gives what we do.

    The input is `pixels`. Joined models that read images in other ways add `pixels_2` and so on.

    Args:
        outputs: A name for each array that `decide` gives.
        about: Metadata to store as JSON, beside the `model` and each input's `preprocessing`.
    """
    parts = networks(model)
    ways = list(dict.fromkeys(part.preprocessing for part in parts))
    endings = ["", *(f"_{number}" for number in range(2, len(ways) + 1))]
    inputs = [f"pixels{ending}" for ending in endings]
    described: dict[str, Any] = {
        f"preprocessing{e}": preprocessing.to_record()
        for e, preprocessing in zip(endings, ways, strict=True)
    }

    described["model"] = describe_model(model)

    def classify(*pixels: Array) -> tuple[Array, ...]:
        features = [_features(part, pixels[ways.index(part.preprocessing)]) for part in parts]
        return tuple(decide(model.join(features)))

    probes = [
        np.random.default_rng(0).integers(0, 256, (3, *preprocessing.shape), np.uint8)
        for preprocessing in ways
    ]
    with jax.default_matmul_precision("float32"):
        expected = jax.device_get(jax.jit(classify)(*probes))
    with _quietly():
        try:
            import flax.nnx  # noqa: F401, which the converter needs, and would hide the failure of
            import jax2onnx
            import onnx
            import onnxruntime
        except ModuleNotFoundError as error:
            raise UldaError('ONNX needs the onnx extra: pip install ".[onnx]"') from error
        except Exception as error:  # versions that do not suit each other fail in any way
            raise UldaError(
                f"The ONNX converter does not load with JAX {jax.__version__} and Flax "
                f'{version("flax")} ({error}). pip install ".[onnx]" gives versions that work.'
            ) from error
        try:
            shapes = [
                jax.ShapeDtypeStruct(("N", *preprocessing.shape), np.uint8)
                for preprocessing in ways
            ]
            graph = jax2onnx.to_onnx(
                classify,
                shapes,
                model_name="ulda_jax",
                opset=OPSET,
                input_names=inputs,
                output_names=outputs,
            )
            graph.graph.ClearField("value_info")  # the converter leaves stale shapes in it
            metadata = {name: json.dumps(x) for name, x in {**about, **described}.items()}
            onnx.helper.set_model_props(graph, metadata)
            content = graph.SerializeToString()
            options = onnxruntime.SessionOptions()
            options.log_severity_level = 3  # errors only
            session = onnxruntime.InferenceSession(content, options)
            actual = session.run(None, dict(zip(inputs, probes, strict=True)))
        except Exception as error:  # the converter and the runtime have no common error type
            raise UldaError(f"This backbone and head cannot be written as ONNX: {error}") from error
    if not all(np.allclose(a, e, atol=5e-3) for a, e in zip(actual, expected, strict=True)):
        raise UldaError(
            "This backbone and head give other results as ONNX, so no file was written."
        )
    with atomic(path) as draft:
        draft.write_bytes(content)


def _features(model: Model, pixels: Array) -> Array:
    with cpu.stock_layers():
        return infer(model.backbone, model.variables, to_unit_range(pixels))


@contextmanager
def _quietly() -> Iterator[None]:
    """The converter warns and logs about its own workings, which the check above makes moot."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)

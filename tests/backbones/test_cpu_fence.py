"""No network depends on the CPU's kernels: they can be switched off, and give way if they fail."""

import os
import re
import shutil
import subprocess
import sys
import uuid
from functools import partial

import flax.linen as nn
import jax
import numpy as np
import pytest

from tests.helpers import ROOT, SAMPLE_RUN
from ulda_jax import Backbone, UldaWarning, load_model
from ulda_jax.backbones import Conv4, ResNet, cpu
from ulda_jax.backbones.cpu import dense, direct, self_check
from ulda_jax.backbones.cpu.native import code_cache, interface, processor, target

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="these run on a CPU")
IMAGES = np.random.default_rng(0).standard_normal((2, 16, 16, 4), np.float32)


def kernel_calls(function, *inputs):
    return len(re.findall(r"custom_call @ulda", jax.jit(function).lower(*inputs).as_text()))


def shapes_of(network):
    return jax.eval_shape(network.init, jax.random.key(0), IMAGES)


def test_the_kernels_pass_their_checks_here():
    assert cpu.in_use()
    assert cpu.transformer_layers_in_use() == processor().pairs


def test_the_stock_variant_calls_no_kernel():
    assert kernel_calls(Conv4().infer, shapes_of(Conv4()), IMAGES)
    assert not kernel_calls(Conv4(variant="stock").infer, shapes_of(Conv4()), IMAGES)


@pytest.mark.parametrize("network", [Conv4(), ResNet(depths=(1,), mean=(0.5,), std=(0.5,))])
def test_a_function_that_was_traced_with_the_kernels_exports_without_them(network):
    function, variables = jax.jit(network.infer), shapes_of(network)
    function.trace(variables, IMAGES)
    with cpu.stock_layers():
        assert "custom_call" not in jax.export.export(function)(variables, IMAGES).mlir_module()
    assert "ffi_call" in str(function.trace(variables, IMAGES).jaxpr)


def test_a_model_that_has_embedded_obeys_the_switch(monkeypatch):
    model = load_model(SAMPLE_RUN)
    pixels = np.random.default_rng(0).integers(0, 256, (3, *model.preprocessing.shape), np.uint8)
    expected = model.embed(pixels)
    monkeypatch.setattr(cpu.native, "call", None)
    with cpu.stock_layers():
        np.testing.assert_allclose(model.embed(pixels), expected, atol=1e-3)


class OneLayer(Backbone):
    options: tuple = ()

    @nn.compact
    def __call__(self, images):
        return self.conv("conv", 8, 3, **dict(self.options))(images)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel_dilation": 2},
        {"input_dilation": 2},
        {"feature_group_count": 2},
        {"padding": "CIRCULAR"},
        {"padding": ((2, 0), (0, 2))},
        {"use_bias": True, "bias_init": nn.initializers.ones, "precision": "highest"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_convolution_takes_flaxs_options_as_flax_does(options):
    flax = nn.Conv(8, (3, 3), **{"padding": 1, "use_bias": False, **options})
    expected, variables = flax.init_with_output(jax.random.key(0), IMAGES)
    ours = partial(
        OneLayer(options=tuple(options.items())).apply, {"params": {"conv": variables["params"]}}
    )
    np.testing.assert_allclose(ours(IMAGES), expected, atol=1e-5)
    assert bool(kernel_calls(ours, IMAGES)) == ("use_bias" in options)


@pytest.fixture
def unchecked(monkeypatch):
    """As in a new process, which has registered no kernel."""
    monkeypatch.setattr(code_cache, "key_of", lambda *_: uuid.uuid4().hex)
    self_check.passes.cache_clear()
    yield
    self_check.passes.cache_clear()


def refuse(*_, **__):
    raise RuntimeError("refused\nat length")


@pytest.mark.usefixtures("unchecked")
@pytest.mark.parametrize(
    ("owner", "name", "broken", "cause"),
    [
        (jax.ffi, "register_ffi_target", refuse, r"\(RuntimeError: refused\)"),
        (target, "address_of", refuse, "refused"),
        (interface, "OFFSETS", {"Buffer.data": 32}, "jaxlib has moved Buffer.data"),
        (direct, "convolve", lambda x, kernel, stride: x[..., :1], "wrong numbers"),
    ],
    ids=["xla", "llvm", "header", "numbers"],
)
def test_if_anything_fails_xlas_layers_take_over(monkeypatch, owner, name, broken, cause):
    monkeypatch.setattr(owner, name, broken)
    with pytest.warns(UldaWarning, match=cause) as warned:
        assert not kernel_calls(partial(Conv4().infer), shapes_of(Conv4()), IMAGES)
    assert len(warned) == 1


@pytest.mark.skipif(not processor().pairs, reason="needs AVX2")
def test_a_transformers_kernels_give_way_by_themselves(monkeypatch):
    monkeypatch.setattr(dense, "dense", refuse)
    self_check.passes.cache_clear()
    with pytest.warns(UldaWarning, match="refused"):
        assert (cpu.in_use(), cpu.transformer_layers_in_use()) == (True, False)
    self_check.passes.cache_clear()


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a compiler")
def test_our_offsets_are_those_that_a_compiler_finds_in_jaxlibs_header(tmp_path):
    claims = [
        f"offsetof(XLA_FFI_{name.replace('.', ', ', 1)}) == {offset}"
        for name, offset in interface.OFFSETS.items()
    ]
    major, minor = interface.VERSION
    claims += [
        f"XLA_FFI_API_MAJOR == {major} && XLA_FFI_API_MINOR >= {minor}",
        f"XLA_FFI_Extension_Metadata == {interface.METADATA_EXTENSION}",
    ]
    source = tmp_path / "offsets.cc"
    lines = [f'#include "{interface.header()}"', *(f'static_assert({x}, "{x}");' for x in claims)]
    source.write_text("\n".join(lines))
    done = subprocess.run(["c++", "-fsyntax-only", "-fpermissive", source], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_a_field_that_is_added_to_the_header_moves_those_after_it():
    source = interface.header().read_text()
    before = interface.offsets_in(source)
    assert {name: before[name] for name in interface.OFFSETS} == interface.OFFSETS
    after = interface.offsets_in(source.replace("void** args;", "int flags;\n void** args;"))
    moved = {name: after[name] - x for name, x in interface.OFFSETS.items() if after[name] != x}
    assert moved == {"CallFrame.args.args": 8, "CallFrame.rets.rets": 8}


PROGRAM = f"""
import sys, numpy as np, ulda_jax
import experiments.evaluate, experiments.train
model = ulda_jax.load_model({str(SAMPLE_RUN)!r})
assert model.feature_size and not sys.modules.get("llvmlite")
pixels = np.random.default_rng(0).integers(0, 256, (1, *model.preprocessing.shape), np.uint8)
print(model.embed(pixels).sum(), bool(sys.modules.get("llvmlite")))
"""


@pytest.mark.slow
def test_llvmlite_is_imported_only_for_a_kernel_and_may_be_missing():
    def run(start="", **variables):
        env = os.environ | {"PYTHONPATH": str(ROOT), **variables}
        command = [sys.executable, "-c", start + PROGRAM]
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
        total, imported = done.stdout.split()
        return pytest.approx(float(total), rel=1e-4), imported, "do not work here" in done.stderr

    total, *rest = run()
    assert rest == ["True", False]
    assert run(ULDA_CPU_KERNELS="0") == (total.expected, "False", False)
    assert run("import sys; sys.modules['llvmlite'] = None") == (total.expected, "False", True)

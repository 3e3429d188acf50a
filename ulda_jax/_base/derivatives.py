"""A hand-written gradient that, unlike `jax.custom_vjp`, leaves forward mode working.

The function's tangent is a linear primitive. Evaluated, it differentiates the function as JAX
would. Transposed, which is how `grad` uses it, it runs the hand-written gradient.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.tree import unflatten

from ulda_jax._base.types import Tree

# Operands: `fixed` arrays that it is not linear in, the first `outputs` of which are typed as its
# results, then the tangents. `push(fixed, tangents)` and `pull(fixed, cotangents)` return lists.
_tangent = Primitive("tangent")
_tangent.multiple_results = True


def _push(*operands: Array, push: Callable[..., Any], fixed: int, **_: Any) -> list[Array]:
    return push(operands[:fixed], operands[fixed:])


def _pull(
    cotangents: list[Any], *operands: Any, pull: Callable[..., Any], fixed: int, **_: Any
) -> list[Any]:
    pulled = pull(operands[:fixed], [ad.instantiate_zeros(x) for x in cotangents])
    linear = zip(pulled, operands[fixed:], strict=True)
    return [None] * fixed + [x if ad.is_undefined_primal(at) else None for x, at in linear]


def _differentiate(operands: Any, tangents: Any, **params: Any) -> Any:
    tangents = tuple(map(ad.instantiate_zeros, tangents))
    return jax.jvp(lambda *x: _push(*x, **params), tuple(operands), tangents)


def _batch(operands: Any, axes: Any, *, push: Any, pull: Any, **params: Any) -> Any:
    pairs = list(zip(operands, axes, strict=True))
    size = next(x.shape[axis] for x, axis in pairs if axis is not None)
    operands = [batching.bdim_at_front(x, axis, size) for x, axis in pairs]
    results = _tangent.bind(*operands, push=jax.vmap(push), pull=jax.vmap(pull), **params)
    return results, [0] * len(results)


_tangent.def_impl(_push)
_tangent.def_abstract_eval(lambda *operands, outputs, **_: operands[:outputs])
mlir.register_lowering(_tangent, mlir.lower_fun(_push))
ad.primitive_transposes[_tangent] = _pull
ad.primitive_jvps[_tangent] = _differentiate
batching.primitive_batchers[_tangent] = _batch


def with_gradient(
    forward: Callable[..., tuple[Tree, Tree]],
    backward: Callable[[Tree, Tree], tuple[Array, ...]],
    plain: Callable[..., Tree] | None = None,
) -> Callable[..., Any]:
    """A function of arrays, from the two rules that `jax.custom_vjp.defvjp` takes.

    Given the `plain` function as well, the rules may call the result, for higher derivatives.
    """
    plain = plain or (lambda *inputs: forward(*inputs)[0])
    function = jax.custom_jvp(plain)

    @function.defjvp
    def _(inputs: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Tree, Tree]:
        result, saved = forward(*inputs)
        fixed, layout = jax.tree.flatten((result, inputs, saved))
        shape = jax.tree.structure(result)

        def push(fixed: list[Array], tangents: list[Array]) -> list[Array]:
            return jax.tree.leaves(jax.jvp(plain, unflatten(layout, fixed)[1], tuple(tangents))[1])

        def pull(fixed: list[Array], cotangents: list[Array]) -> list[Array]:
            return list(backward(unflatten(layout, fixed)[2], unflatten(shape, cotangents)))

        sizes = {"fixed": len(fixed), "outputs": len(jax.tree.leaves(result))}
        return result, unflatten(
            shape, _tangent.bind(*fixed, *tangents, push=push, pull=pull, **sizes)
        )

    return function


def computed_by(
    plain: Callable[..., Tree],
    forward: Callable[..., tuple[Tree, Tree]],
    backward: Callable[[tuple[Array, ...], Tree, Tree], tuple[Array, ...]],
) -> Callable[..., Any]:
    """`plain`, with its values and first gradients from two functions that JAX cannot see into.

    `forward(*inputs)` gives the result and whole numbers to remember, and
    `backward(inputs, remembered, d_result)` the gradients. Every other derivative is `plain`'s.
    """
    push, pull = jax.custom_jvp(forward), jax.custom_jvp(backward)

    @push.defjvp
    def _(inputs: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Tree, Tree]:
        result, remembered = push(*inputs)
        still = jax.tree.map(lambda x: np.zeros(x.shape, jax.dtypes.float0), remembered)
        return (result, remembered), (jax.jvp(plain, inputs, tangents)[1], still)

    @pull.defjvp
    def _(given: tuple[Tree, ...], tangents: tuple[Tree, ...]) -> tuple[Tree, Tree]:
        def gradients(inputs: tuple[Array, ...], d_result: Tree) -> tuple[Array, ...]:
            return jax.vjp(plain, *inputs)[1](d_result)

        return pull(*given), jax.jvp(gradients, given[::2], tangents[::2])[1]

    def saving(*inputs: Array) -> tuple[Tree, Tree]:
        result, remembered = push(*inputs)
        return result, (inputs, remembered)

    return with_gradient(saving, lambda saved, d_result: pull(*saved, d_result))

"""Attention for inference, in float32. A few queries' weights are all that is ever stored."""

from math import factorial, log

from jax import Array

from ulda_jax.backbones.cpu import native
from ulda_jax.backbones.cpu.native import Buffer, Kernel, Shape, Value, processor
from ulda_jax.backbones.cpu.native.code import FLOAT, INT32
from ulda_jax.backbones.cpu.panels import Sums, in_panels, unrolled, widened

_TERMS = 7  # of the series for 2 ** x, which is then right to float32's last bit or two
_LEAST_POWER = -100.0


def attend(query: Array, key: Array, value: Array) -> Array:
    """Each is `[images, tokens, heads, size]`, and so is the result, for the queries' tokens."""
    (count, tokens, heads, size), panel = key.shape, processor().panel
    inputs = [widened(x) for x in (query, key, value)]
    keys = native.scratch(count, heads, in_panels(tokens) // panel, in_panels(size), panel)
    weights = native.scratch(count, heads, processor().rows, in_panels(tokens))
    outputs = Shape(inputs[0].shape), keys, weights
    return native.call(_write_attention, inputs, outputs, gain=size**-0.5)[0][..., :size]


def _write_attention(
    code: Kernel,
    query: Buffer,
    key: Buffer,
    value: Buffer,
    result: Buffer,
    all_keys: Buffer,
    all_weights: Buffer,
    gain: float,
) -> None:
    (count, tokens, heads, size), panel = key.shape, processor().panel
    for turn in code.shared(count * heads):
        image, head = turn // heads, turn % heads
        keys, weights = all_keys.at(image, head), all_weights.at(image, head)
        for token in code.range(in_panels(tokens)):  # spare places repeat the last key
            source = key.at(image, code.minimum(token, tokens - 1), head)
            for channel in unrolled(code, size):
                keys[token // panel, channel, token % panel] = source[channel] * (gain / log(2))
        for first, rows in code.chunks(query.shape[1], processor().rows):
            queries = [query.at(image, first + row, head) for row in range(rows)]
            for number in code.range(keys.shape[0]):
                sums = Sums(code, rows)
                for channel in unrolled(code, size):
                    sums.add([x.at(channel) for x in queries], keys.at(number, channel))
                sums.store([weights.at(row, number * panel) for row in range(rows)])
            shares = code.local(FLOAT, rows)
            for member in code.range(rows):
                shares[member] = _exponentiate(code, weights.at(member), tokens)
            for number in code.range(size // panel):
                sums = Sums(code, rows)
                for step in unrolled(code, tokens):
                    column = [weights.at(row, step) for row in range(rows)]
                    sums.add(column, value.at(image, step, head, number * panel))
                for row, half in sums.places:
                    place = image, first + row, head, 2 * number + half
                    result.vectors[place] = sums[row, half] * shares[row].spread()


def _exponentiate(code: Kernel, powers: Buffer, tokens: int) -> Value:
    """Raise 2 to each, less the largest. Returns what makes the first `tokens` add up to one."""
    running = code.local(code.vector, 1)
    running[0] = powers.vectors[0]
    for vector in code.range(powers.vectors.shape[0]):
        running[0] = running[0].maximum(powers.vectors[vector])
    largest = running[0].reduce(Value.maximum).spread()
    running[0] = 0
    for first, lanes in code.chunks(tokens, code.lanes):
        place = powers.at(first).vectors
        place[0] = _two_to((place[0] - largest).maximum(_LEAST_POWER)).first(lanes)
        running[0] += place[0]
    return running[0].reduce().reciprocal()


def _two_to(power: Value) -> Value:
    whole = power.apply("rint")
    series = power.like(log(2) ** (_TERMS - 1) / factorial(_TERMS - 1))
    for term in reversed(range(_TERMS - 1)):
        series = series * (power - whole) + log(2) ** term / factorial(term)
    exponent = (whole.cast("fptosi", INT32) + 127) * 2**23  # as float32 stores it
    return series * exponent.cast("bitcast", FLOAT)

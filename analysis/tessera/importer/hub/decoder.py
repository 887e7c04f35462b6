"""Builds a decoder's integer graph, which describes one token, from the sizes of its tensors.

Weights get no values here. Every exact intermediate is kept under 2^62 by its declared bounds,
because the engine would otherwise split operands and commit carries.
"""

import math
from functools import cached_property

import numpy as np

from tessera.arrays import Array
from tessera.importer.gradients.formats import CHOSEN
from tessera.importer.hub.architecture import Architecture
from tessera.importer.hub.sizes import (
    DIGIT_BITS,
    HEADROOM_BITS,
    WEIGHT_BITS,
    Size,
    Sizes,
    activation_format,
    filling,
    weight_format,
)
from tessera.importer.hub.tuning import Adapter, Tuning
from tessera.importer.quantise.fixed_point import fitting, holding, quantise
from tessera.importer.quantise.integer import Builder, Format, IntegerModel, Output, Tensor

FORMAT_VERSION = 2

_EXACT_BITS = 61
_WIDE_BITS = 30  # of a tensor whose outliers take a second digit
_NORMALISED_BITS = 20
_KEY_BITS = 18  # an activation's table has a row for each key
_ROTATION_SCALE = 14
# From one row of attention's table to the next, the exponent falls by 2^-8 to 2^-9.
_EXPONENT_SCALE = 8
_LEAST_SPREAD_BITS = 16
# More headroom for what training changes. A narrow model changes most, and costs least.
_GROWTH_BITS, _NARROW_GROWTH_BITS, _NARROW_WIDTH = 1, 3, 256
_LOW_RANK_GROWTH_BITS = 4  # A x may come to be 16 times the limit of x


class Decoder(Builder):
    """Call `embed`, then `layer` for each layer, then `finish`. Each returns its result."""

    def __init__(self, model: Architecture, tuning: Tuning) -> None:
        super().__init__()
        self._model, self._tuning = model, tuning
        self._prefix, self._layer = "", 0
        self._moves = False  # whether a trainable weight lies before what is being built
        self._low_ranks: dict[str, Tensor] = {}
        self._sizes: Sizes = {}
        self._activations: dict[Format, tuple[Tensor, Array]] = {}
        self.weights: dict[str, Tensor] = {}
        self.origin = "tokens"
        limits = {"vocabulary": model.vocabulary, "max": model.max_tokens}
        self.tokens = self.make("tokens", (), (), 0, (0, model.vocabulary - 1), **limits)
        self._x = self.tokens

    def embed(self, sizes: Sizes) -> Tensor:
        model, self._sizes = self._model, sizes
        self._at("embedded")
        self._x = self.lookup(self._weight("words", model.vocabulary, model.width), self.tokens)
        if model.is_gpt2:
            places = self._place(self._weight("places", model.max_tokens, model.width))
            self._add_to_stream("embedded", places)
        return self._x

    def layer(self, index: int, sizes: Sizes) -> Tensor:
        self._prefix, self._layer, self._sizes = f"layers.{index}.", index, sizes
        self._add_to_stream("attended", self._attention())
        self._add_to_stream("fed", self._feed_forward())
        return self._x

    def finish(self, sizes: Sizes) -> Tensor:
        """The logits, which are exact: ties from rounding would change the tokens."""
        model, self._prefix, self._sizes = self._model, "", sizes
        x = self._scaled("final", self._normalised("final.norm", self._x))
        # An arg-max range-checks each logit, so it pays to keep them within two digits.
        short = min(2 * DIGIT_BITS - WEIGHT_BITS - _lg(model.width), DIGIT_BITS)
        x = self._rounded("final", x, short, DIGIT_BITS)
        self._at("logits")
        head = self._weight("words" if model.tied else "head", model.vocabulary, model.width)
        self._x = self.contraction("linear", [x, head], (model.vocabulary,), model.width)
        return self._x

    def graph(self, *, class_only: bool) -> IntegerModel:
        output = Output(self._x, {})
        if class_only:
            self._at("class")
            bounds = 0, self._model.vocabulary - 1
            best = self.make("argmax", [self._x], (1,), 0, bounds, axis=0)
            output = Output(self.reshape(best, ()), {"integer": 1})
        return IntegerModel({"tokens": self.tokens}, {"logits": output})

    def _at(self, name: str) -> None:
        self.origin = self._prefix + name

    def _size(self, name: str) -> Size:
        """Of an activation."""
        growth = _GROWTH_BITS if self._model.width >= _NARROW_WIDTH else _NARROW_GROWTH_BITS
        return self._sizes[name]._replace(peak=self._sizes[name].peak + growth * self._moves)

    def _weight(self, name: str, *shape: int, finest: int = 256) -> Tensor:
        if (origin := self._prefix + name) not in self.weights:
            size, trains = self._sizes[name], self._tuning.trains(origin)
            if trains:  # it has room to double, and to reach 1
                size = size._replace(peak=max(size.peak + 1, 0))
            form = Format(min(weight_format(size).scale, finest), WEIGHT_BITS)
            flags = {"trainable": CHOSEN} if trains else {}
            self.weights[origin] = self.checked("weight", (), shape, form, shape=shape, **flags)
            self.weights[origin].origin = origin
            self._moves |= trains
        return self.weights[origin]

    def _place(self, table: Tensor) -> Tensor:
        return self.view("place", table, table.shape[1:])

    def _rescale(self, x: Tensor, form: Format) -> Tensor:
        return self.checked("rescale", [x], x.shape, form)

    def _rounded(self, name: str, x: Tensor, *widths: int, finest: int = 256) -> Tensor:
        self._at(name)
        scale, bits = activation_format(self._size(name), *widths)
        return self._rescale(x, Format(min(scale, finest, x.scale), bits))

    def _project(self, name: str, x: Tensor) -> Tensor:
        self._at(name)
        rows, columns = self._model.projections[name]
        operands = [x, self._weight(f"{name}.weight", rows, columns)]
        if name in self._model.biased:
            operands.append(self._weight(f"{name}.bias", rows, finest=x.scale + operands[1].scale))
        y = self.contraction("linear", operands, (rows,), columns)
        if not (adapter := self._tuning.adapter_of(self._layer, name)):
            return y
        b = self._weight(f"{name}.lora_B", rows, adapter.rank)
        low = self._low_rank(adapter, x, max(y.scale - b.scale, x.scale))
        self._at(f"{name}.adapted")
        return self.aligned("add", y, self.contraction("linear", [low, b], (rows,), adapter.rank))

    def _low_rank(self, adapter: Adapter, x: Tensor, scale: int) -> Tensor:
        """`scaling` A x. B times this is added to the base's product before any rounding."""
        self._at(f"{adapter.name}.low")
        if self.origin not in self._low_ranks:
            a = self._weight(f"{adapter.name}.lora_A", adapter.rank, x.shape[0])
            low = self.contraction("linear", [x, a], (adapter.rank,), x.shape[0])
            form = Format(scale, x.bits + scale - x.scale + _LOW_RANK_GROWTH_BITS)
            low = self._rescale(low, form)
            if adapter.scaling != 1:
                finer = fitting(adapter.scaling, 20).scale
                factor = self.constant(round(math.ldexp(adapter.scaling, finer)), finer)
                wider = max(math.ceil(math.log2(adapter.scaling)), 0)
                low = self._rescale(self.mul(low, factor), Format(scale, form.bits + wider))
            self._low_ranks[self.origin] = low
        return self._low_ranks[self.origin]

    def _scaled(self, norm: str, x: Tensor) -> Tensor:
        x = self.mul(x, self._weight(f"{norm}.gain", self._model.width))
        if not self._model.is_gpt2:
            return x
        return self.aligned("add", x, self._weight(f"{norm}.offset", self._model.width))

    def _entering(self, norm: str, bits: int = _NORMALISED_BITS) -> Tensor:
        """The stream as a layer's projections take it."""
        x = self._normalised(f"{norm}.norm", self._x, bits)
        if not self._tuning.keeps_gain(self._layer, norm):
            return x
        self._at(f"{norm}.scaled")
        return self._rounded(f"{norm}.scaled", self._scaled(norm, x), _NORMALISED_BITS, DIGIT_BITS)

    def _squarable_bits(self, count: int) -> int:
        """The width at which `count` squares, of values less their mean, can be summed exactly."""
        return (_EXACT_BITS - 2 - _lg(count)) // 2 + 1 - self._model.is_gpt2

    def _add_to_stream(self, name: str, change: Tensor) -> None:
        widths = DIGIT_BITS, self._squarable_bits(self._model.width), _WIDE_BITS
        self._x = self._rounded(name, self.aligned("add", self._x, change), *widths)

    def _normalised(self, name: str, x: Tensor, bits: int = _NORMALISED_BITS) -> Tensor:
        """x / sqrt(mean(x^2) + epsilon) along the last axis. It is at most sqrt(count) in size,
        so no text can overflow it.
        """
        self._at(name)
        count, axes = x.shape[-1], [len(x.shape) - 1]
        # A stream that is too wide to square gives its length through a coarser copy.
        excess = x.bits - self._squarable_bits(count)
        coarse = self._rescale(x, Format(x.scale - excess, x.bits - excess)) if excess > 0 else x
        if self._model.is_gpt2:
            operands = self.sum(x, axes), self.constant(count)
            mean = self.checked("div", operands, (1,), Format(x.scale, x.bits))
            rough = self._rescale(mean, Format(coarse.scale, coarse.bits)) if excess > 0 else mean
            centred = self.aligned("sub", x, mean)
            x, coarse = centred, self.aligned("sub", coarse, rough) if excess > 0 else centred
        least = max(round(math.ldexp(self._model.epsilon * count, 2 * coarse.scale)), 1)
        squares = self.sum(self.mul(coarse, coarse), axes)
        squares = self.aligned("add", squares, self.constant(least, 2 * coarse.scale))
        length = self.sqrt(squares, coarse.scale + max(_EXACT_BITS - squares.bits, 0) // 2)

        form = fitting(1.02 * math.sqrt(count), bits)
        scale = min(x.bits + 9 - form.scale, DIGIT_BITS) + form.scale - x.scale
        greatest = math.ldexp(math.sqrt(count) / math.isqrt(least), coarse.scale)
        if self._moves:  # a stream with room to grow could make the product too wide
            scale -= max(x.bits + holding(1.02 * greatest, scale).bits - _EXACT_BITS - 1, 0)
        root = self.constant(round(math.ldexp(math.sqrt(count), 20)), 20)
        inverse = self.checked("div", [root, length], length.shape, holding(1.02 * greatest, scale))
        return self._rescale(self.mul(x, inverse), form)

    @cached_property
    def _rotations(self) -> list[Tensor]:
        form = Format(_ROTATION_SCALE, 16)
        return [self.constant(quantise(t, form), form.scale) for t in self._model.rotations()]

    def _heads(self, name: str, x: Tensor) -> Tensor:
        y, width = self._project(name, x), self._model.head_width
        return self.reshape(y, (y.shape[0] // width, width))

    def _turned(self, name: str, x: Tensor, finest: int) -> Tensor:
        """The queries or the keys, as attention takes them."""
        model, x = self._model, self._heads(name, x)
        if model.is_gpt2:
            return self._rounded(name, x, DIGIT_BITS, finest=finest)
        x = self._rounded(name, x, DIGIT_BITS)
        if model.normalises_heads:
            x = self._normalised(f"{name}.norm", x)
            x = self.mul(x, self._weight(f"{name}.gain", model.head_width))
            x = self._rounded(f"{name}.normalised", x, DIGIT_BITS)
        self._at("rotation")
        cosines, sines = map(self._place, self._rotations)
        halves = self.constant(np.roll(np.arange(model.head_width), model.head_width // 2))
        swapped = self.view("take", x, x.shape, halves, axis=1)
        x = self.aligned("add", self.mul(x, cosines), self.mul(swapped, sines))
        return self._rounded(f"{name}.rotated", x, DIGIT_BITS, finest=finest)

    def _attention(self) -> Tensor:
        model = self._model
        x = self._entering("attention")
        # A score is sqrt(head_width) times its exponent, which is from 2^gain to twice that.
        gain = (model.head_width.bit_length() - 1) // 2
        reach = self._size("spread").peak + HEADROOM_BITS + (_lg(model.head_width) + 1) // 2
        row_scale = min(_EXPONENT_SCALE - gain, DIGIT_BITS - reach)
        q, k = (self._turned(name, x, (DIGIT_BITS + row_scale) // 2) for name in "qk")
        row_scale = min(row_scale, q.scale + k.scale)
        bits = max(reach + row_scale, _LEAST_SPREAD_BITS)

        # The exponentials and the values each get what the count of tokens leaves of 30 bits.
        room = min(30 - model.max_tokens.bit_length(), DIGIT_BITS)
        v = self._heads("v", x)
        self._at("v")
        v = self._rescale(v, filling(self._size("v"), room))
        self._at("attention")
        step = math.ldexp(1 / math.sqrt(model.head_width), -row_scale)
        rows = min(math.ceil((room + 1) * math.log(2) / step), (1 << bits) - 1)
        table = self.constant(quantise(np.exp(-step * np.arange(rows)), Format(room, 64)), room)
        shape, shift = (model.heads * model.head_width,), q.scale + k.scale - row_scale
        operands, bounds = [q, k, v, table], (v.low, v.high)
        mixed = self.make("attention", operands, shape, v.scale, bounds, shift=shift, bits=bits)
        return self._project("o", mixed)

    def _activated(self, x: Tensor) -> Tensor:
        """Layers whose keys have the same format share a table."""
        self._at("key")
        form = filling(self._size("key"), _KEY_BITS)
        key = self._rescale(x, form)
        if form not in self._activations:
            self.origin = "activation"
            # Without a gate no second product follows, so the entries can be finer than the keys.
            finer = DIGIT_BITS - _KEY_BITS if self._model.is_gpt2 else 0
            values = self._model.activation(np.ldexp(np.arange(key.low, key.high + 1), -form.scale))
            entries = quantise(values, Format(form.scale + finer, 64))
            slopes = np.ldexp(np.gradient(values), form.scale)
            self._activations[form] = self.constant(entries, form.scale + finer), slopes
        self._at("activated")
        table, slopes = self._activations[form]
        return self.lookup(table, key, key.low, slopes)

    def _feed_forward(self) -> Tensor:
        if self._model.is_gpt2:
            return self._project(
                "down", self._activated(self._project("up", self._entering("mlp")))
            )
        # The `up` projection is not rounded, so its product with the gate limits its input's width.
        room = _EXACT_BITS + 3 - WEIGHT_BITS - _KEY_BITS - _lg(self._model.width)
        x = self._entering("mlp", min(room, _NORMALISED_BITS))
        gate, up = self._activated(self._project("gate", x)), self._project("up", x)
        if self._moves:  # but the gate's gradient is a product with it
            up = self._rounded("up", up, DIGIT_BITS)
        self._at("hidden")
        hidden = self.mul(gate, up)
        return self._project("down", self._rounded("hidden", hidden, DIGIT_BITS, _WIDE_BITS))


def _lg(count: int) -> int:
    return (count - 1).bit_length()

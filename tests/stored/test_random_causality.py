"""On random graphs of tokens, both verifiers find the same reach, and it is a true bound."""

from collections import Counter
from math import prod

import numpy as np
from graphs import decay
from random_graphs import EVERY, Grower

from integer_model import Model, Refused
from tessera.second_verifier.causality import ZERO, reaches_of
from tessera.second_verifier.graph import Graph

TOKENS, WORDS, GRAPHS = 5, 8, 60


class TokenGrower(Grower):
    """Its constants are rich in zeros, and its products can have computed operands on each side."""

    def __init__(self, seed):
        super().__init__(seed, training=False)
        self.lines = []
        ids = self.line("input", shape=TOKENS, scale=0, bits=4, integer=1)
        embedded = self.line("lookup", self.weight([WORDS, self.rng.choice((2, 4, TOKENS))]), ids)
        self.tensors = [self.line("reshape", embedded, shape=[1, *embedded.shape])]

    def bits(self):
        return 4

    def sparse(self, shape):
        values = self.rng.choices((0, 0, 1, -2), k=prod(shape))
        return self.constant(np.reshape(values, shape))

    def partner(self, x):
        return self.sparse(x.shape) if self.rng.random() < 0.4 else super().partner(x)

    def layer(self, operator, x, shape, **attributes):
        if self.rng.random() < 0.3:
            return super().layer(operator, x, shape, **attributes)
        return self.line(operator, x, self.sparse(shape), **attributes)

    def matmul(self, x):
        if self.rng.random() < 0.5:
            return super().matmul(x)
        return self.line("matmul", self.sparse([3, x.shape[-2]]), x)

    def exponentials(self, x):
        axis, table = self.axis(x), decay(8, 200)
        table[-1] = self.rng.random() < 0.3
        mask = np.reshape(self.some(prod(x.shape), 0, 1), x.shape)
        np.moveaxis(mask, axis, 0)[0] = 1
        operands = self.constant(table, 8), self.constant(mask)
        return self.line("exponentials", x, *operands, axis=axis, shift=x.scale // 2, bits=40)

    def reaches(self):
        text = "\n".join([*self.lines, "output end n0"])
        graph = Graph.parse(text, lambda name, _: self.constants[name].ravel().tolist())
        return {node.name: reach for node, reach in reaches_of(graph).items() if node.name != "end"}

    def model(self, rng, answers):
        """`answers` are the elements of the last tensor at each place, with -1 for a zero."""
        last = self.tensors[-1]
        ending = f"""
            constant places shape={answers.size} scale=0
            reshape flat {last.name} shape={prod(last.shape)}
            pad padded flat pads=1,0
            take taken padded places axis=0
            reshape logits taken shape={TOKENS},{answers.shape[1]}
            output logits logits
        """
        model = Model("\n".join(self.lines) + ending, self.constants | {"places": answers + 1})
        model.stored["places"] = model.stored["places"].ravel()
        for line in model.of_kind("weight"):
            model.stored[line.name] = rng.integers(-8, 8, line.attrs["shape"]).astype(object)
        return model


def first_finds_causal(tessera, model):
    model.write(tessera.directory / "net.h5")
    command = ("infer", "net.h5", "--input", "prompt.npy", "--generate", TOKENS, "-o", "out.h5")
    result = tessera(*command, status=None)
    reasons = ("not causal", "width", "120 bits")
    assert result.status == 0 or any(reason in result.stderr for reason in reasons), result.stderr
    return "not causal" not in result.stderr


def check_bounds(model, reaches, rng):
    tokens = rng.integers(0, WORDS, TOKENS)
    before = model.forward({"n0": tokens})
    for kept in range(TOKENS):
        changed = (tokens + rng.integers(1, WORDS, TOKENS) * (np.arange(TOKENS) >= kept)) % WORDS
        after = model.forward({"n0": changed})
        for name, reach in reaches.items():
            assert np.all((before[name].ints == after[name].ints) | (reach >= kept)), model.text
            assert np.all((after[name].ints == 0) | (reach != ZERO)), model.text


def test_random_graphs_are_causal_just_as_far_as_both_verifiers_say(tessera):
    """Each element is put at the first place that may have it, and then one is put too early."""
    np.save(tessera.directory / "prompt.npy", [[3]])
    counts, operators = Counter(), set()
    for seed in range(GRAPHS):
        grower, rng = TokenGrower(seed), np.random.default_rng(seed)
        for operator in grower.rng.choices(EVERY.split(), k=4):
            grower.grow(operator)
        reaches = grower.reaches()
        reach = reaches[grower.tensors[-1].name].ravel()
        answers = np.where(reach <= np.arange(TOKENS)[:, None], np.arange(reach.size), -1)
        model = grower.model(rng, answers)
        assert first_finds_causal(tessera, model), model.text
        if reach.max() > 0:
            early = rng.choice(np.flatnonzero(reach > 0))
            answers[reach[early] - 1, early] = early
            assert not first_finds_causal(tessera, grower.model(rng, answers)), model.text
            counts["rejected"] += 1
        try:
            check_bounds(model, reaches, rng)
        except Refused:
            continue
        counts["evaluated"] += 1
        operators |= {line.op for line in model.lines}
    assert min(counts["rejected"], counts["evaluated"]) > GRAPHS * 3 // 4
    assert operators >= set(EVERY.split())

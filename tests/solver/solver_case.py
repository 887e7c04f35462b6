"""A case: a small graph, a claim about it, and the values on which it is tried."""

import math
import random

import numpy as np

from integer_model import Model, Refused, big, parse
from integer_training import require_distributions, train

TRIALS = 6
DEFAULTS = {"claim": "inference", "samples": 1, "batch": 1}


def extremes(bits):
    half = 1 << bits - 1
    return sorted({-half, 1 - half, -(half // 2), -1, 0, min(1, half - 1), half // 2, half - 1})


class Case:
    """`graph` has a line after each semicolon. `settings` are those of dump_circuit.

    `values` has a constant's integers, or those from which an input or a weight is drawn; by
    default these are the extremes of its width. Each of `also` is one more trial, with other
    values in order. `redundant` names each relation that the others imply, with the reason, and
    `redundant_2` replaces it where the second format differs.
    """

    def __init__(self, graph, values=None, also=(), redundant=None, redundant_2=None, **settings):
        self.text = "".join(f"{line.strip()}\n" for line in graph.split(";"))
        self.lines, self.values = parse(self.text), values or {}
        self.also, self.settings = also, DEFAULTS | settings
        self.has_tokens = self.lines[0].op == "tokens"
        self.redundant = {1: redundant or {}, 2: redundant or {}}  # by each format that it has
        if redundant_2 is not None:
            self.redundant[2] = redundant_2
        if self.has_tokens or self.lines[0].op == "float32":
            del self.redundant[1]

    def sources(self):
        """Gives the name, the shape and the width of each tensor that is drawn."""
        samples = self.settings["samples"]
        for line in self.lines:
            if line.op == "weight":
                yield line.name, line.attrs["shape"], line.attrs["bits"]
            elif line.op == "tokens":
                yield line.name, [samples, self.settings["prompt"]], 1
                if generated := self.settings.get("generated"):
                    yield "tokens", [samples, generated], 1
            elif line.op == "float32":
                yield line.name, [samples, *line.attrs["shape"]], 31
            elif line.op == "input":
                prompt = self.settings.get("prompt")
                yield (
                    line.name,
                    [samples, *([prompt] if prompt else line.attrs["shape"])],
                    line.attrs["bits"],
                )
                if prompt:
                    yield "tokens", [samples, self.settings["generated"]], line.attrs["bits"]
        if self.settings["claim"] == "training":
            output = self.lines[-1]
            zeros = {name: np.zeros(shape, int) for name, shape in self.shapes("input")}
            stored = self.values | {n: np.zeros(shape, int) for n, shape in self.shapes("weight")}
            shape = Model(self.text, stored).forward(zeros)[output.operands[0]].ints.shape
            yield "labels", [samples, *shape], output.attrs["gradient_bits"]

    def shapes(self, op):
        return [(line.name, line.attrs["shape"]) for line in self.lines if line.op == op]

    def trials(self):
        """The first trial takes each list in order. Later ones draw from more and more of it, so
        that the early ones are full of ties."""
        sources, rng = list(self.sources()), random.Random(0)
        for trial, chosen in [(n, {}) for n in range(TRIALS)] + [(0, also) for also in self.also]:
            drawn = {name: big(self.values[name]) for name, _ in self.shapes("constant")}
            for name, shape, bits in sources:
                pool, count = (
                    list((self.values | chosen).get(name, extremes(bits))),
                    math.prod(shape),
                )
                if trial:
                    pool = rng.choices(rng.sample(pool, min(2 ** (trial - 1), len(pool))), k=count)
                drawn[name] = np.resize(big(pool), shape)
            yield drawn

    def arguments(self, drawn):
        lists = (f"@{name}={','.join(map(str, ints.ravel()))}" for name, ints in drawn.items())
        return [self.text, *(f"{key}={value}" for key, value in self.settings.items()), *lists]

    def expected(self, drawn, version):
        """The outputs or the new weights by the documented rules, or None if they refuse."""
        try:
            if version > 1 and self.settings.get("loss") == "cross-entropy":
                require_distributions(drawn["labels"], self.lines[-1].attrs["gradient_scale"])
            return {name: ints.ravel().tolist() for name, ints in self._results(drawn).items()}
        except Refused:
            return None

    def _results(self, drawn):
        model, settings = Model(self.text, drawn), self.settings
        reals = {x.name: drawn[x.name] / 2 ** x.attrs["scale"] for x in model.of_kind("input")}
        for x in model.of_kind("float32"):
            ordinals = drawn[x.name].astype(np.int32)
            reals[x.name] = np.sign(ordinals) * abs(ordinals).view(np.float32)
        if settings["claim"] == "range":
            return {}
        if settings["claim"] == "training":
            targets = drawn["labels"] / 2 ** self.lines[-1].attrs["gradient_scale"]
            rule = [settings[key] for key in ("batch", "steps", "rate", "loss")]
            model = train(model, *reals.values(), targets, *rule)
        if settings["claim"] != "inference":
            return {name: model.stored[name] for name, _ in self.shapes("weight")}
        if self.has_tokens:
            return self._results_by_place(model, drawn)
        if "prompt" in settings:
            ((name, (length,)),) = self.shapes("input")
            whole = np.hstack([reals[name], drawn["tokens"], np.zeros((len(reals[name]), length))])
            reals[name] = whole[:, :length]
        runs = [
            model.forward({name: rows[sample] for name, rows in reals.items()})
            for sample in range(settings["samples"])
        ]
        outputs = {
            line.name: np.stack([run[line.operands[0]].ints for run in runs])
            for line in model.of_kind("output")
        }
        if "prompt" in settings:
            (logits,) = outputs.values()
            return {
                "tokens": logits.argmax(-1)[:, settings["prompt"] - 1 :][:, : settings["generated"]]
            }
        return outputs

    def _results_by_place(self, model, drawn):
        given = drawn[self.lines[0].name]
        if "generated" in self.settings:
            given = np.hstack([given, drawn["tokens"][:, :-1]])
        runs = [model.forward_tokens(tokens) for tokens in given]
        ((name, source),) = [(line.name, line.operands[0]) for line in model.of_kind("output")]
        outputs = np.stack([run[source].ints for run in runs])
        if "generated" in self.settings:
            outputs = outputs.argmax(-1)[:, self.settings["prompt"] - 1 :]
        return {name: outputs}

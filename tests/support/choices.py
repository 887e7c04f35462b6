"""How a token is chosen, in Python's integers, as docs/spec/requests.md has it."""

import functools
import hashlib
import struct

MILLION = 10**6


@functools.cache
def weight_table(temperature, scale):
    n = next(n for n in range(64) if 2**n * MILLION >= 3 * temperature * 2**19)
    shift = max(n - 32 + scale, 0)
    ratio = 2**62 - min(2 ** (38 + shift - scale) * MILLION // temperature, 2**43)
    for _ in range(24):
        ratio = ratio * ratio >> 62
    table, power = [], 2**62
    for _ in range(2**16):
        table.append(power + 2**31 >> 32)
        power = power * ratio >> 62
    return shift, table


def draw(seed, place):
    seed = str(seed).encode()
    digest = hashlib.blake2s(b"tessera sample 2" + struct.pack("<QQ", place, len(seed)) + seed)
    return int.from_bytes(digest.digest()[:4], "little")


def kept_weights(line, logits, scale):
    shift, table = weight_table(round(line["temperature"] * MILLION), scale)
    top = max(logits) >> shift
    weights = [table[min(top - (x >> shift), 2**16 - 1)] for x in logits]
    kept = sorted(range(len(logits)), key=lambda j: (-logits[j], j))[: line.get("top_k") or None]
    share = round(line.get("top_p", 1) * MILLION) * sum(weights[j] for j in kept)
    while sum(weights[j] for j in kept[:-1]) * MILLION >= share:
        kept.pop()
    return [weight if j in kept else 0 for j, weight in enumerate(weights)]


def choose(line, place, logits, scale):
    logits = [int(x) for x in logits]
    if not line.get("temperature"):
        return logits.index(max(logits))
    weights = kept_weights(line, logits, scale)
    point, below = draw(line["seed"], place) * sum(weights), 0
    for token, weight in enumerate(weights):
        if below << 32 <= point < below + weight << 32:
            return token
        below += weight
    raise AssertionError("no token is drawn")


def answer(model, line):
    """The big-integer model's answer to a request's line. The model has no stop tokens."""
    [port], [output] = model.of_kind("tokens"), model.of_kind("output")
    limit = min(line.get("max_tokens", 256), port.attrs["max"] + 1 - len(line["prompt_tokens"]))
    places, tokens, given = [], [], line["prompt_tokens"]
    while len(tokens) < limit and not set(tokens) & set(line.get("stop_tokens", ())):
        for token in given:
            places.append(model.forward(token, places))
        logits = places[-1][output.operands[0]]
        given = [choose(line, len(tokens), logits.ints.ravel(), logits.scale)]
        tokens += given
    return tokens

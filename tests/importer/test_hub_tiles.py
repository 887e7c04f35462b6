"""The float model's products and attention, at sizes that cross the edges of their tiles."""

import numpy as np
from scipy.special import softmax

from tessera.importer.hub.causal import attend
from tessera.importer.hub.threads import times_transposed


def test_a_product_of_several_tiles():
    random = np.random.default_rng(0)
    x, matrix = (random.integers(-9, 9, (rows, 7)).astype(np.float32) for rows in (1100, 2100))
    np.testing.assert_array_equal(times_transposed(x, matrix), x @ matrix.T)


def test_attention_sees_only_earlier_tokens_of_its_own_sequence():
    random, lengths = np.random.default_rng(0), [600, 1, 257]
    q, k, v = (random.normal(size=(sum(lengths), heads, 4)) for heads in (6, 2, 2))
    means, spreads = attend(q, k, v, [np.zeros(length) for length in lengths])

    sequence = np.repeat(np.arange(len(lengths)), lengths)
    seen = np.tri(len(q), dtype=bool) & (sequence[:, None] == sequence)
    scores = np.einsum("ihc,jhc->hij", q, k.repeat(3, 1))
    masked = np.where(seen, scores, -np.inf)
    expected = np.einsum("hij,jhc->ihc", softmax(masked, -1), v.repeat(3, 1))
    np.testing.assert_allclose(means, expected.reshape(len(q), -1), atol=1e-12)
    least = np.where(seen, scores, np.inf).min(-1)
    np.testing.assert_allclose(spreads, (masked.max(-1) - least).max(0), atol=1e-12)

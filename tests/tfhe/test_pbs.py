"""`keygen tfhe`, `encrypt`, `pbs` and `decrypt` on small integers."""

import shutil
import signal
import time

import h5py
import numpy as np
import pytest

from small_models import unchecked

SET, MESSAGES = "2bit-group2", 4
TABLES = np.array([[1, 2, 3, 0], [3, 3, 0, 1], [2, 0, 1, 3]])


def make_keys(tessera, name, params, *more):
    secret, public = (tessera.directory / f"{name}.{kind}.h5" for kind in ("sk", "ek"))
    tessera("keygen", "tfhe", "--params", params, "--secret", secret, "--public", public, *more)
    return secret, public


@pytest.fixture(scope="module")
def keys(module_tessera):
    return make_keys(module_tessera, "real", SET)


@pytest.fixture(scope="module")
def seeded_keys(module_tessera):
    return make_keys(module_tessera, "seeded", "1bit-classic", "--seed", 1)


def save(tessera, name, values):
    np.save(tessera.directory / name, values)
    return name


def encrypt(tessera, keys, values, *more, output="ct.h5", **options):
    x = save(tessera, "x.npy", values)
    return tessera("encrypt", x, "--key", keys[0], "-o", output, *more, **options)


def decrypt(tessera, keys, name):
    tessera("decrypt", name, "--key", keys[0], "-o", "y.h5")
    with h5py.File(tessera.directory / "y.h5") as file:
        return file["values"][...]


def pbs_words(tessera, keys, tables=TABLES[0], index=None, source="ct.h5", output="out.h5"):
    words = ["pbs", source, "--key", keys[1], "--tables", save(tessera, "t.npy", tables)]
    if index is not None:
        words += ["--table-index", save(tessera, "i.npy", index)]
    return [*words, "-o", output]


def test_files_follow_the_published_word_order(tessera, keys):
    values = np.arange(24).reshape(2, 3, 4) % MESSAGES
    encrypt(tessera, keys, values.astype(">f4"))
    with h5py.File(keys[0]) as secret, h5py.File(tessera.directory / "ct.h5") as file:
        words, key = file["ciphertexts"][...], secret["glwe_key"][...]
    assert (words.dtype, words.shape, key.shape) == (np.uint64, (24, 2049), (2048,))
    noise = (words[:, -1] - words[:, :-1] @ key).astype(np.int64) - (values.ravel() << 61)
    assert 2**15 < abs(noise).max() <= 2**17
    assert len(np.unique(words)) == words.size
    assert np.array_equal(decrypt(tessera, keys, "ct.h5"), values)
    assert keys[0].stat().st_mode & 0o777 == 0o600
    about = tessera("info", keys[1], "--json").json
    assert about["params"] == SET
    assert keys[1].stat().st_size < about["evaluation_key_bytes"] + 2**16


@pytest.mark.parametrize("ranks", [1, pytest.param(3, marks=pytest.mark.slow)])
def test_every_message_through_every_table(tessera, keys, backend, ranks):
    values, index = np.arange(13) % MESSAGES, np.arange(13) % len(TABLES)
    encrypt(tessera, keys, values, ranks=ranks)
    tessera(*pbs_words(tessera, keys, TABLES, index), ranks=ranks, backend=backend)
    assert np.array_equal(decrypt(tessera, keys, "out.h5"), TABLES[index, values])


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("params", ["1bit-classic", "2bit-group2"])
def test_chain_of_ten(tessera, params, ranks):
    keys, random = make_keys(tessera, "keys", params), np.random.default_rng(ranks)
    values = np.arange(2 ** int(params[0]))
    encrypt(tessera, keys, values, output="0.h5")
    job = "steps:\n"
    for step in range(10):
        table = random.permutation(len(values))
        files = f"input: {step}.h5, tables: {save(tessera, f'{step}.npy', table)}"
        job += f"  - pbs: {{{files}, key: {keys[1].name}, output: {step + 1}.h5}}\n"
        values = table[values]
    (tessera.directory / "job.yaml").write_text(job)
    tessera("run", "job.yaml", ranks=ranks)
    assert np.array_equal(decrypt(tessera, keys, "10.h5"), values)


@pytest.mark.gpu
def test_many_rounds_keep_their_order(tessera):
    keys, random = make_keys(tessera, "keys", "4bit-group4"), np.random.default_rng(0)
    values, index = random.integers(16, size=(2, 20_000))
    tables = random.integers(16, size=(16, 16))
    encrypt(tessera, keys, values)
    print(tessera(*pbs_words(tessera, keys, tables, index), "--json", backend="cuda").stdout)
    assert np.array_equal(decrypt(tessera, keys, "out.h5"), tables[index, values])


@pytest.mark.slow
def test_index_picks_by_sample_or_by_value(tessera, keys):
    values = np.array([[0, 1], [2, 3]])
    encrypt(tessera, keys, values)
    for index in (np.array([[2], [1]]), np.array([[2, 0], [1, 2]])):
        tessera(*pbs_words(tessera, keys, TABLES, index))
        assert np.array_equal(decrypt(tessera, keys, "out.h5"), TABLES[index, values])


@pytest.mark.slow
def test_no_samples_and_fewer_samples_than_ranks(tessera, keys):
    for values in (np.array([], int), np.array([2])):
        encrypt(tessera, keys, values)
        tessera(*pbs_words(tessera, keys), ranks=1 + len(values))
        assert np.array_equal(decrypt(tessera, keys, "out.h5"), TABLES[0][values])


def test_message_out_of_range_names_its_sample_and_not_its_value(tessera, keys):
    values = (4, -1, 1.5)
    (message,) = {encrypt(tessera, keys, [0, 3, value], status=2).stderr for value in values}
    assert "sample 2 is out of range" in message
    assert "922337" not in encrypt(tessera, keys, [0, 3, 2**63 - 1], status=2).stderr
    assert not (tessera.directory / "ct.h5").exists()


@pytest.mark.parametrize("which", ["keys", "seeded_keys"])
def test_the_mark_of_a_seeded_key_reaches_every_result(tessera, request, which):
    keys, seeded = request.getfixturevalue(which), which == "seeded_keys"
    results = {
        "ct.h5": encrypt(tessera, keys, [0, 1]),
        "out.h5": tessera(*pbs_words(tessera, keys, [1, 0] if seeded else TABLES[0])),
        "y.h5": tessera("decrypt", "out.h5", "--key", keys[0], "-o", "y.h5"),
    }
    for name, result in results.items():
        assert ("not secret" in result.stderr) == seeded, name
        assert ("seeded" in tessera("info", name, "--json").json) == seeded, name
    assert (tessera.directory / "y.h5").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("tables", "index", "message"),
    [
        ([[0, 1, 2, 3], [0, 1, 4, 3]], [0, 0, 0], "table 1, entry 2 is 4"),
        ([0, 1, 2], None, "[tables, 4]"),
        (TABLES, None, "--table-index"),
        (TABLES, [0, 3, 0], "sample 1 picks table 3"),
        (TABLES, [0, 0, -1], "sample 2 picks table -1"),
        (TABLES, [0, 0], "2 indices"),
    ],
)
def test_bad_tables_are_refused(tessera, keys, tables, index, message):
    encrypt(tessera, keys, [0, 1, 2])
    assert message in tessera(*pbs_words(tessera, keys, tables, index), status=2).stderr
    assert not (tessera.directory / "out.h5").exists()


def test_wrong_keys_are_refused(tessera, keys, seeded_keys):
    encrypt(tessera, keys, [1])
    assert "another key set" in tessera(*pbs_words(tessera, seeded_keys), status=2).stderr
    foreign = tessera("decrypt", "ct.h5", "--key", seeded_keys[0], "-o", "y.h5", status=2)
    assert "another key set" in foreign.stderr
    assert "evaluation-key" in tessera(*pbs_words(tessera, keys[::-1]), status=2).stderr
    assert "secret-key" in encrypt(tessera, keys[::-1], [1], status=2).stderr
    assert "--seed" in encrypt(tessera, keys, [1], "--seed", 1, status=2).stderr
    assert "CKKS" in encrypt(tessera, keys, [1], "--as", "queries", status=2).stderr


def test_keygen_loses_no_key_and_lists_its_sets(tessera, keys):
    before = keys[0].read_bytes()
    tessera("keygen", "tfhe", "--secret", keys[0], "--public", "ek.h5", status=2)
    assert keys[0].read_bytes() == before
    words = ["keygen", "tfhe", "--secret", "s.h5", "--public", "p.h5", "--params", "4bit-grup4"]
    assert "4bit-group4" in tessera(*words, status=2).stderr
    assert not list(tessera.directory.iterdir())
    sets = tessera("keygen", "--list", "--json").json["sets"]
    assert {s["polynomial_size"] for s in sets} == {2**lg for lg in range(8, 15)}
    assert {s["grouping_factor"] for s in sets} == {1, 2, 3, 4}


def test_damaged_files_are_refused(tessera, keys):
    encrypt(tessera, keys, [1, 2])
    with unchecked(shutil.copy(keys[1], tessera.directory / "cut.h5")) as file:
        bodies = file.pop("keyswitch_bodies")[:-1]
        file["keyswitch_bodies"] = bodies
    assert "keyswitch_bodies" in tessera(*pbs_words(tessera, (None, "cut.h5")), status=2).stderr
    with unchecked(tessera.directory / "ct.h5") as file:
        file["ciphertexts"][1, -1] ^= np.uint64(2**63)
    assert (
        "sample 1" in tessera("decrypt", "ct.h5", "--key", keys[0], "-o", "y.h5", status=2).stderr
    )
    with unchecked(tessera.directory / "ct.h5") as file:
        file["ciphertexts"] = file.pop("ciphertexts")[:, 1:]
    assert "2049" in tessera(*pbs_words(tessera, keys), status=2).stderr


def test_seed_gives_the_same_bytes_on_any_ranks(tessera, seeded_keys, contents):
    for ranks in (1, 3):
        encrypt(tessera, seeded_keys, [0, 1] * 4, "--seed", 2, output=f"{ranks}.h5", ranks=ranks)
    assert contents(tessera.directory / "1.h5") == contents(tessera.directory / "3.h5")


@pytest.mark.slow
def test_later_parts_of_a_checkpoint_hold_several_rounds(tessera, seeded_keys):
    """One thread takes 32 samples a round. The fifth part, from sample 128, has two rounds."""
    values = np.arange(300) % 2
    encrypt(tessera, seeded_keys, values)
    saved = tessera.directory / "saved"
    words = [*pbs_words(tessera, seeded_keys, np.array([1, 0])), "--checkpoint", saved]
    with tessera.start(*words, env={"OMP_NUM_THREADS": "1"}) as process:
        while process.poll() is None and not (saved / "from-96.checkpoint.h5").exists():
            time.sleep(0.01)
        process.send_signal(signal.SIGUSR1)
        assert process.wait() == 75
    assert not (saved / "from-160.checkpoint.h5").exists()
    assert tessera(*words, "--json", ranks=2).json["samples_restored"] >= 192
    assert np.array_equal(decrypt(tessera, seeded_keys, "out.h5"), 1 - values)


@pytest.mark.slow
def test_stops_on_request_and_resumes_on_other_ranks(tessera, keys, contents):
    values = np.arange(150) % MESSAGES
    encrypt(tessera, keys, values)
    encrypt(tessera, keys, values, output="other.h5")
    tessera(*pbs_words(tessera, keys, output="whole.h5"))
    saved = tessera.directory / "saved"
    words = [*pbs_words(tessera, keys), "--checkpoint", saved]
    with tessera.start(*words, env={"OMP_NUM_THREADS": "1"}) as process:
        while process.poll() is None and not list(saved.glob("*.checkpoint.h5")):
            time.sleep(0.01)
        process.send_signal(signal.SIGUSR1)
        assert process.wait() == 75
    assert not (tessera.directory / "out.h5").exists()

    for other in ({"source": "other.h5"}, {"tables": TABLES[1]}):
        refused = tessera(*pbs_words(tessera, keys, **other), "--checkpoint", saved, status=2)
        assert "another job" in refused.stderr
    resumed = tessera(*pbs_words(tessera, keys), "--checkpoint", saved, "--json", ranks=3)
    assert 0 < resumed.json["samples_restored"] < len(values)
    assert contents(tessera.directory / "out.h5") == contents(tessera.directory / "whole.h5")
    assert np.array_equal(decrypt(tessera, keys, "out.h5"), TABLES[0][values])
    assert not saved.exists()

"""Both verifiers hold a proof of tuning to its settings, its base, its states and its lineage."""

import random
import shutil
from functools import partial

import corruptions
import h5py
import pytest
from both import REJECTED, UNUSABLE, both_accept, both_refuse, copy_case, refuse_each
from fresh_cases import TUNE, folder_of
from proving import slow

from tessera.second_verifier.files import Model


@pytest.fixture
def words(tessera):
    shutil.copytree(folder_of(tessera, "tuning"), tessera.directory, dirs_exist_ok=True)
    return copy_case("tuning", tessera)


def settings(holder, **values):
    return {
        f"{name}: {value}": partial(
            corruptions.set_attribute, holder=holder, name=name, value=value
        )
        for name, each in values.items()
        for value in each
    }


@pytest.mark.slow
def test_every_setting_is_bound(tessera, words):
    """The first value of each is too near to change the circuit, where there is such a one."""
    assert both_accept(tessera, words).claim.state
    edits = settings(
        "/",
        optimizer=["momentum", "adam", None],
        momentum=[0.9000001, 0.0, 1.0],
        beta2=[0.9990001],
        epsilon=[1.1e-8, -0.0, 2.0],
        weight_decay=[0.1000001, 1e-9, None],
        clip=[1.000001, float("nan")],
        lg_loss_scale=[21],
        start=[3, -1],
        steps_before=[0, 2],
    )
    edits["seed"] = lambda file: corruptions.replace(file, "shuffle_seed", lambda seed: seed + 1)
    edits["signed seed"] = lambda file: corruptions.replace(file, "shuffle_seed", lambda _: [5])
    edits["lines"] = lambda file: file.create_dataset("data/lines", data=[1] * 4, dtype="<u4")
    refuse_each(tessera, words, "second.h5", edits, REJECTED)


@pytest.mark.parametrize("name", [slow("one.pub.h5"), "two.pub.h5"])
def test_a_models_id_covers_its_base_and_its_state(tessera, words, name):
    with h5py.File(tessera.directory / name) as file:
        edits = corruptions.of_datasets(file, random.Random(0)) | corruptions.of_attributes(file)
    edits = {label: edit for label, edit in edits.items() if "base" in label or "state" in label}
    refuse_each(tessera, words, name, edits)


def model_id(tessera, name):
    return Model.read(tessera.directory / f"{name}.pub.h5").editions[-1].id.hex()


@pytest.mark.slow
def test_a_lineage(tessera, words):
    tessera("prove", "two.h5", "--input", "x.h5", "-o", "answer.h5")
    tessera("train", "net.h5", *TUNE.split(), "--start", 1, "--new-model", "b.h5", "-o", "to-b.h5")
    start = ["answer.h5", "--model", "two.pub.h5", "--lineage"]
    chain = ["net.pub.h5", "second.h5", "one.pub.h5", "first.h5"]
    origin = ["--expect", model_id(tessera, "net")]
    assert len(both_accept(tessera, [*start, *chain, *origin]).lineage) == 2
    both_refuse(tessera, [*start, *chain, "--expect", model_id(tessera, "two")], REJECTED)
    for missing in chain:
        both_refuse(tessera, [*start, *(x for x in chain if x != missing), *origin], REJECTED)
    for extra in ("b.pub.h5", "to-b.h5", "first.h5"):
        both_refuse(tessera, [*start, *chain, extra], REJECTED)
    for extra in ("answer.h5", "x.h5"):
        both_refuse(tessera, [*start, *chain, extra], UNUSABLE)

    def graft(file):
        """The other training's proof, made to name the chain's model as its result."""
        file["new_model_id"][...] = list(bytes.fromhex(model_id(tessera, "one")))

    refuse_each(tessera, [*start, *chain[:3], "to-b.h5"], "to-b.h5", {"graft": graft}, REJECTED)
    edits = settings("/", learning_rate=[0.0100001])
    refuse_each(tessera, [*start, *chain], "first.h5", edits, REJECTED)

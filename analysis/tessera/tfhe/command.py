"""Imports a model for TFHE, and writes the cluster's file and the client's."""

import argparse
import math
import sys
import time

from tessera.arrays import Array, read_inputs
from tessera.checksums import add_checksums
from tessera.errors import InputError
from tessera.importer.onnx.model import FloatModel, load_model
from tessera.result_file import result_file, write_run_group
from tessera.tfhe.files import write_files
from tessera.tfhe.fit import Headroom, fit
from tessera.tfhe.params import SETS

_MOST_HEADROOM = 1000
_MOST_COPIES = 16


def import_for_tfhe(options: argparse.Namespace) -> dict[str, object]:
    headroom, copies = _headroom_and_copies(options.headroom, options.refine)
    params = next(known for known in SETS if options.params in (None, known.name))
    client_path = options.output.with_name(options.output.name.removesuffix(".h5") + ".client.h5")
    with (
        result_file(options.output, "tessera-tfhe-model", 1, secret=True) as model,
        result_file(client_path, "tessera-tfhe-client", 1, secret=False) as client,
    ):
        started = time.perf_counter()
        # No graph is published, so any single number may be part of an activation's table.
        source = load_model(options.model, options.calibrate, options.cut_at, public=["*"])
        for notice in source.notices:
            print(f"tessera: {notice}", file=sys.stderr)
        validation = _validation(options.validate, source) if options.validate else None
        try:
            network, findings = fit(source, params, headroom, validation, copies)
        except InputError as error:
            raise InputError(f"{options.model}: cannot run on ciphertexts: {error}") from error
        model_id = write_files(model, client, source.graph, network, findings)
        seconds = {"encode": time.perf_counter() - started}
        for file in (model, client):
            write_run_group(file, "import", seconds, for_others=file is client)
            add_checksums(file)
    if findings["wrap_around"] != "excluded":
        print(
            "tessera: warning: wrap-around is possible, so an unusual input can give a wrong "
            f"output that looks right; it struck {findings['wrap_rate']:.1%} of "
            f"{findings['held_out_samples']} held-out samples",
            file=sys.stderr,
        )
    files = {"model": str(options.output), "client": str(client_path)}
    return files | {"model_id": model_id, "params": params.name} | findings


def _headroom_and_copies(
    text: str | None, refine: str | None
) -> tuple[Headroom | None, int | None]:
    headroom = _headroom(text)
    if refine is None:
        return headroom, None if headroom is None else 0
    if not (refine.isdecimal() and int(refine) <= _MOST_COPIES):
        raise InputError(f"--refine takes 0 to {_MOST_COPIES}, and not '{refine}'")
    if int(refine) and headroom not in (None, "worst"):
        raise InputError("--refine goes with --headroom worst")
    return "worst" if int(refine) else headroom, int(refine)


def _headroom(text: str | None) -> Headroom | None:
    if text is None:
        return None
    if text == "worst":
        return "worst"
    try:
        factor = float(text)
    except ValueError:
        factor = math.nan
    if not 1 <= factor <= _MOST_HEADROOM:
        raise InputError(f"--headroom takes 1 to {_MOST_HEADROOM}, or worst, and not '{text}'")
    return factor


def _validation(spec: str, source: FloatModel) -> Array:
    name, calibration = next(iter(source.samples.items()))
    samples = read_inputs(spec, [name])[name]
    if samples[0].size != calibration[0].size:
        raise InputError(
            f"{spec} has the shape {list(samples.shape)}, and the calibration samples have "
            f"{list(calibration.shape)}; give samples of the same shape"
        )
    return samples

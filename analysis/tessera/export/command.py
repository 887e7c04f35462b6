"""`tessera export`."""

import argparse
import math
from pathlib import Path

from tessera.errors import InputError
from tessera.export.model import Model, open_model
from tessera.result_file import whole_file
from tessera.summary import print_summary

_MOST_ONNX_BYTES = 2**31 - 1  # as Protocol Buffers have it


def main(arguments: list[str]) -> None:
    """The program has checked the arguments already, and its --help explains them."""
    parser = argparse.ArgumentParser(prog="tessera export")
    parser.add_argument("model", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--seed", help="exporting draws no random numbers")
    options = parser.parse_args(arguments)
    with open_model(options.model) as model:
        has_tokens = any(line.op == "tokens" for line in model.lines)
        files = (_for_peft if has_tokens else _as_onnx)(model, options.output)
    for path, contents in files.items():
        with whole_file(path, secret=True) as stream:
            stream.write(contents)
    summary = {"model": str(options.model), "files": [str(path) for path in files]}
    print_summary(summary, as_json=options.json)


def _for_peft(model: Model, folder: Path) -> dict[Path, bytes]:
    from tessera.export import peft

    if not (source := model.source):
        raise InputError(
            f"{model.path}: has no adapter and nothing that trains, so it is still the model that "
            "was imported; import it with --lora, --adapter or --train"
        )
    if folder.suffix == ".onnx" or (folder.exists() and not folder.is_dir()):
        raise InputError(f"{folder}: a language model is exported as a folder of PEFT's files")
    files = peft.peft_files(model, source)
    for name in {peft.CONFIG, peft.ADAPTER, peft.TRAINED} - files.keys():
        if (folder / name).exists():
            raise InputError(f"{folder / name} belongs to another model; name an empty folder")
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot be made: {error.strerror}") from error
    return {folder / name: contents for name, contents in files.items()}


def _as_onnx(model: Model, path: Path) -> dict[Path, bytes]:
    from tessera.export.onnx_graph import onnx_model

    if path.suffix != ".onnx":
        raise InputError(f"{model.path} came from ONNX, and is exported as that; give -o NAME.onnx")
    weights = [line.attrs["shape"] for line in model.lines if line.op == "weight"]
    if 4 * sum(map(math.prod, weights)) > _MOST_ONNX_BYTES:
        raise InputError(f"{model.path}: has over 2 GB of weights, which one ONNX file cannot hold")
    return {path: onnx_model(model).SerializeToString()}

"""`tessera import`."""

import argparse
import re
from pathlib import Path

from tessera.errors import InputError
from tessera.summary import print_summary


def main(arguments: list[str]) -> None:
    options = _parse(arguments)
    try:
        summary = _import(options)
    except (InputError, OSError, MemoryError, ImportError):
        raise
    except Exception as error:  # a model is a program, and can be malformed in endless ways
        raise InputError(
            f"{options.model}: is malformed, or has a form that cannot be imported "
            f"({type(error).__name__}: {error}); check it with onnx.checker, or export it again"
        ) from error
    print_summary(summary, as_json=options.json)


def _import(options: argparse.Namespace) -> dict[str, object]:
    """Each kind of model loads only the libraries that it needs."""
    if _is_language_model(options.model):
        if options.use == "tfhe" or options.cut_at or options.output_bits or options.public:
            raise InputError("--for tfhe, --cut-at, --output-bits and --public are for ONNX models")
        from tessera.importer.hub.command import import_language_model

        return import_language_model(options)
    for name in ("max_tokens", "lora", "adapter"):
        if getattr(options, name) is not None:
            raise InputError(
                f"{options.model} is neither a folder nor OWNER/NAME on the hub, which "
                f"--{name.replace('_', '-')} is for"
            )
    if options.use == "tfhe":
        from tessera.tfhe.command import import_for_tfhe

        return import_for_tfhe(options)
    from tessera.importer.onnx.command import import_for_proofs

    return import_for_proofs(options)


def _is_language_model(model: Path) -> bool:
    """A folder, or a name on the hub. What looks like a mistyped path is not sent there."""
    if model.exists() or model.suffix == ".onnx":
        return model.is_dir()
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", str(model))) and not model.parent.exists()


def _parse(arguments: list[str]) -> argparse.Namespace:
    """The program has checked these already, and its --help explains them."""
    parser = argparse.ArgumentParser(prog="tessera import")
    parser.add_argument("model", type=Path)
    parser.add_argument("--calibrate", required=True)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--for", dest="use")
    parser.add_argument("--cut-at")
    parser.add_argument("--inference-only", action="store_true")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--seed", help="importing draws no random numbers")
    parser.add_argument("--output-bits")
    parser.add_argument("--class-only", action="store_true")
    parser.add_argument("--public")
    parser.add_argument("--max-tokens", type=int)
    parser.add_argument("--validate")
    parser.add_argument("--headroom")
    parser.add_argument("--refine")
    parser.add_argument("--params")
    parser.add_argument("--train")
    parser.add_argument("--lora", type=int)
    parser.add_argument("--lora-targets")
    parser.add_argument("--lora-alpha", type=float)
    parser.add_argument("--adapter")
    options = parser.parse_args(arguments)
    if options.use != "tfhe" and (options.headroom or options.refine or options.params):
        raise InputError("--headroom, --refine and --params go with --for tfhe")
    if options.use == "tfhe" and (options.output_bits or options.class_only or options.public):
        raise InputError("--output-bits, --class-only and --public are for proofs, not --for tfhe")
    if options.class_only and options.output_bits:
        raise InputError("give --class-only or --output-bits, not both")
    if options.lora is None and (options.lora_targets or options.lora_alpha is not None):
        raise InputError("--lora-targets and --lora-alpha go with --lora")
    if options.lora is not None and options.adapter:
        raise InputError("give --lora for a new adapter or --adapter for one that exists, not both")
    trains = options.train is not None or options.lora is not None or options.adapter
    if trains and (options.use == "tfhe" or options.inference_only or options.class_only):
        raise InputError(
            "--train, --lora and --adapter make a model that trains, which --for tfhe, "
            "--inference-only and --class-only rule out"
        )
    return options

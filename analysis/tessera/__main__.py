"""`python -m tessera SUBCOMMAND`, which the `tessera` program runs for its Python commands."""

import importlib
import sys
import traceback

from tessera import result_file
from tessera.errors import InputError

EXIT_BAD_INPUT = 2
EXIT_FAILURE = 3

# Each module has `main(arguments: list[str]) -> None`, and is loaded only when it is asked for.
COMMANDS = {
    "import": "tessera.importer.command",
    "export": "tessera.export.command",
    "report": "tessera.report.command",
    "sketch": "tessera.bench.command",
    "text": "tessera.text.service",
}


def main(arguments: list[str]) -> int:
    if not arguments or arguments[0] not in COMMANDS:
        print(f"usage: python -m tessera {{{','.join(COMMANDS)}}} ...", file=sys.stderr)
        return EXIT_BAD_INPUT
    result_file.guard.force = "--force" in arguments
    own = [word for word in arguments[1:] if word != "--force"]
    try:
        importlib.import_module(COMMANDS[arguments[0]]).main(own)
    except InputError as error:
        print(f"tessera: {error}", file=sys.stderr)
        return EXIT_BAD_INPUT
    except (OSError, MemoryError) as error:
        print(f"tessera: {str(error) or 'out of memory'}", file=sys.stderr)
        return EXIT_FAILURE
    except ImportError:
        raise  # the program says how to install what is missing
    except Exception:
        traceback.print_exc()
        print(
            "tessera: this is a fault in Tessera, and no result was written; please report it "
            "with the lines above",
            file=sys.stderr,
        )
        return EXIT_FAILURE
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

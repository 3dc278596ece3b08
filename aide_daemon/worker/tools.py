"""Jobs that need native code, for a daemon that must not load it. Each prints one JSON object."""

import argparse
import sys
from dataclasses import asdict, replace
from pathlib import Path

import msgspec
import psutil

from aide_daemon.errors import AideError
from aide_daemon.store.files import replacing
from aide_daemon.worker import native
from aide_daemon.worker.tuning import measure


def describe_devices() -> dict[str, object]:
    # The CPU device reports all of its memory as free.
    available = psutil.virtual_memory().available
    found = [
        replace(device, memory_free=available) if device.kind == "cpu" else device
        for device in native.devices().values()
    ]
    return {
        "library": native.LIBRARY,
        "features": native.cpu_features(),
        "devices": [asdict(device) for device in found],
    }


def quantize(source: Path, target: Path, kind: str) -> dict[str, object]:
    with replacing(target) as scratch:
        native.quantize(source, scratch, kind)
    return {"path": str(target), "bytes": target.stat().st_size}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m aide_daemon.worker.tools", description=__doc__)
    commands = parser.add_subparsers(required=True)

    command = commands.add_parser("devices", help="what this build can compute on")
    command.set_defaults(run=describe_devices)

    command = commands.add_parser("quantize", help="make a smaller copy of a GGUF file")
    command.add_argument("source", type=Path)
    command.add_argument("target", type=Path)
    command.add_argument("--type", dest="kind", required=True)
    command.set_defaults(run=quantize)

    command = commands.add_parser("measure", help="find the fastest settings, for the worker's --tuning")
    command.add_argument("--model", type=Path, required=True)
    command.add_argument("--backend", default="auto")
    command.add_argument("--threads", type=int)
    command.add_argument("--gpu-layers", type=int, default=-1)
    command.add_argument("--no-kernels", dest="kernels", action="store_false")
    command.add_argument("--quick", action="store_true", help="keep the default settings")
    command.set_defaults(run=measure)

    arguments = vars(parser.parse_args())
    try:
        print(msgspec.json.encode(arguments.pop("run")(**arguments)).decode())
    except (AideError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()

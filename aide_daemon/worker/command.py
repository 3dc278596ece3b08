"""The worker's command line: listen, load the model, and serve until told to stop."""

import argparse
import asyncio
import gc
import logging
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
from aiohttp import web

from aide_daemon.errors import AideError
from aide_daemon.worker.loading import Options, load
from aide_daemon.worker.server import Server
from aide_daemon.worker.tuning import Tuning

MAX_SLOTS = 32


def positive(text: str) -> int:
    if not 0 < int(text) < 2**31:
        raise ValueError(text)
    return int(text)


def _tuning(text: str) -> Tuning:
    try:
        return msgspec.json.decode(text, type=Tuning)
    except msgspec.DecodeError as error:
        raise argparse.ArgumentTypeError(f"{error}. Run `aide-daemon bench` again.") from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m aide_daemon.worker",
        description="Serves one GGUF model.",
        argument_default=argparse.SUPPRESS,
    )
    add = parser.add_argument
    add("--model", type=Path, required=True)
    add("--host", default="127.0.0.1")
    add("--port", type=positive, required=True)
    add("--api-key-file", type=Path, required=True, help="one key a line")
    add("--alias", default=None, help="the model's name in replies")
    add("--context", type=positive, help="tokens of KV cache, which all slots share")
    add("--slots", type=int, choices=range(1, MAX_SLOTS + 1), metavar="N", help="requests served at once")
    add("--threads", type=positive)
    add("--backend", help="cpu, vulkan, cuda, metal or auto")
    add("--gpu-layers", type=int)
    add("--snapshots", type=Path, help="a folder that keeps what was read, across restarts")
    add("--snapshot-budget", type=int, help="bytes, for the whole folder")
    add("--draft-model", type=Path, help="a small model with the same vocabulary")
    add("--no-drafting", dest="drafting", action="store_false")
    add("--no-kernels", dest="kernels", action="store_false", help="compute only with llama.cpp's")
    add("--tuning", type=_tuning, help="the output of `python -m aide_daemon.worker.tools measure`")
    return parser


async def _serve(options: Options, host: str, port: int, key_file: Path, alias: str | None) -> None:
    keys = key_file.read_text(encoding="utf-8-sig").split()
    if not keys:
        raise AideError(f"{key_file} holds no key, and the worker does not serve without one.")
    server = Server(alias or options.model.stem, keys, options.slots)
    runner = web.AppRunner(server.app, handler_cancellation=True, access_log=None, shutdown_timeout=1)
    await runner.setup()
    # OpenMP keeps a team for each thread that computes, and stops spinning once those outnumber the cores.
    loop, computing = asyncio.get_running_loop(), ThreadPoolExecutor(1)
    try:
        await web.TCPSite(runner, host, port).start()
        prompts, engine = await loop.run_in_executor(computing, load, options)
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, engine.stop)
        gc.freeze()  # or each full collection would stop a reply to walk through the libraries
        server.open(prompts, engine)
        await loop.run_in_executor(computing, engine.run)
    finally:
        await runner.cleanup()


def main() -> None:
    logging.basicConfig(format="%(message)s")
    arguments = vars(_parser().parse_args())
    door = [arguments.pop(name) for name in ("host", "port", "api_key_file", "alias")]
    try:
        asyncio.run(_serve(Options(**arguments), *door))
    except (AideError, OSError, OverflowError, UnicodeError) as error:
        sys.exit(str(error))

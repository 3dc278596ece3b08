"""Starts the servers that the speed benchmark compares, each as a user would."""

import asyncio
import os
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aide_daemon.paths import StateDir
from aide_daemon.pool.client import EngineClient, Unreachable
from aide_daemon.pool.plan import Launch, Runtime
from aide_daemon.pool.process import EngineProcess, run_engine
from aide_daemon.remote import Remote, find_daemon

CONTEXT = 8192
LOG = "servers.log"


@dataclass(frozen=True)
class Daemon:
    remote: Remote
    model: Path

    def engine(self) -> dict[str, Any]:
        """The one that serves the model."""
        engines = self.remote.call("GET", "/api/engines")["engines"]
        return next(engine for engine in engines if engine["path"] == str(self.model))

    def client(self, model: str) -> AbstractAsyncContextManager[EngineClient]:
        return closing_client(f"{self.remote.url}/v1", model)


@asynccontextmanager
async def closing_client(url: str, model: str) -> AsyncIterator[EngineClient]:
    client = EngineClient(model, url)
    try:
        yield client
    finally:
        await client.close()


@asynccontextmanager
async def daemon(folder: Path, model: Path, manifest: str = "") -> AsyncIterator[Daemon]:
    """`aide-daemon serve`, by default on the starter pool. It measures its engines at the first start."""
    state = StateDir(folder / "aide").create()
    if manifest:
        state.manifest.write_text(manifest, encoding="utf-8")
    pool = [] if manifest else ["--starter"]
    command = ["-m", "aide_daemon", "serve", *pool, "--state-dir", str(state.root), "--port", "0"]
    with _running([sys.executable, *command], folder) as server:
        while not (remote := find_daemon(state)):
            await _still_starting(server, folder)
        yield Daemon(remote, model)


def llama_server(
    folder: Path, model: Path, flags: str = "", context: int = CONTEXT
) -> AbstractAsyncContextManager[EngineProcess]:
    command = ("llama-server", "--model", str(model), "--ctx-size", str(context), *flags.split())
    launch = Launch(Runtime.LLAMA_SERVER, "cpu", command, context, {}, frozenset())
    return run_engine(launch, "llama-server", StateDir(folder / "peers").create())


@asynccontextmanager
async def ollama(folder: Path, model: Path) -> AsyncIterator[EngineClient]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    settings = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "OLLAMA_HOST": address,
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_CONTEXT_LENGTH": str(CONTEXT),
        "OLLAMA_KEEP_ALIVE": "1h",
    }
    (folder / "Modelfile").write_text(f'FROM "{model}"\n')
    with _running(["ollama", "serve"], folder, settings) as server:
        async with closing_client(f"http://{address}/v1", "peer") as client:
            while True:
                with suppress(Unreachable):
                    await client.fetch(client.root, 5)
                    break
                await _still_starting(server, folder)
            create = ["ollama", "create", "peer"]
            subprocess.run(create, env=settings, cwd=folder, check=True, capture_output=True)
            yield client


@contextmanager
def _running(
    command: list[str], folder: Path, env: dict[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    with (
        (folder / LOG).open("ab") as log,
        subprocess.Popen(command, env=env, stdout=log, stderr=log) as child,
    ):
        try:
            yield child
        finally:
            child.terminate()


async def _still_starting(server: subprocess.Popen[bytes], folder: Path) -> None:
    await asyncio.sleep(0.02)
    if server.poll() is not None:
        sys.exit(f"A server did not start:\n{(folder / LOG).read_text(errors='replace')[-2000:]}")

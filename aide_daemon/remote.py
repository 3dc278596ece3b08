"""How a command finds, starts and calls the daemon of a state folder."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import psutil

from aide_daemon.errors import AideError, NewerFormat, Unavailable
from aide_daemon.paths import StateDir
from aide_daemon.store.files import write_atomically

FORMAT = 1
TOKEN_VARIABLE = "AIDE_TOKEN"


@dataclass(frozen=True)
class Remote:
    url: str
    pid: int
    manifest: str
    token: str = field(repr=False)

    def call(self, method: str, path: str, body: object = None, timeout: float | None = 60) -> Any:
        # Not urllib, which would send loopback traffic to the user's proxy. Here, since it is slow to load.
        from http.client import HTTPConnection, HTTPException

        connection = HTTPConnection(urlsplit(self.url).netloc, timeout=timeout)
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        try:
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            answer = json.load(response)
        except (OSError, HTTPException, ValueError) as error:
            raise Unavailable(f"The daemon at {self.url} did not answer: {error}") from error
        finally:
            connection.close()
        if response.status >= 400:
            raise AideError(answer["error"]["message"])
        return answer


def announce(state: StateDir, url: str, manifest: str) -> None:
    # A process id alone may be reused after a crash.
    me = {"pid": os.getpid(), "started": psutil.Process().create_time()}
    write_atomically(
        state.address, json.dumps({"format": FORMAT, "url": url, "manifest": manifest, **me}).encode()
    )


def find_daemon(state: StateDir) -> Remote | None:
    try:
        address = json.loads(state.address.read_bytes())
        if address["format"] > FORMAT:
            raise NewerFormat(state.address, address["format"], FORMAT)
        process = psutil.Process(address["pid"])
        if abs(process.create_time() - address["started"]) > 2 or process.status() == psutil.STATUS_ZOMBIE:
            return None
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, psutil.NoSuchProcess):
        return None
    return Remote(address["url"], address["pid"], address["manifest"], read_token(state))


def read_token(state: StateDir) -> str:
    return state.token.read_text(encoding="utf-8-sig").strip()


def require_daemon(state: StateDir) -> Remote:
    if remote := find_daemon(state):
        return remote
    raise Unavailable(f"No daemon is running on {state.root}. Start one with `aide-daemon serve`.")


def ensure_daemon(state: StateDir, serve_arguments: Sequence[str] = ()) -> Remote:
    """The running daemon, or else a new one on a free port, which outlives this command."""
    if remote := find_daemon(state):
        return remote
    log = state.folder("logs") / "start.log"
    serve = ["serve", "--state-dir", str(state.root), "--port", "0", *serve_arguments]
    with log.open("wb") as errors:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "aide_daemon", *serve],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            cwd=state.root,
            start_new_session=True,
        )
    while not (remote := find_daemon(state)):
        if child.poll() is not None:
            raise Unavailable(f"The daemon did not start: {log.read_text(errors='replace')[-2000:].strip()}")
        time.sleep(0.05)
    return remote


def child_environment() -> dict[str, str]:
    """Ours without the control token, for any engine, tool or client that we start."""
    return {name: value for name, value in os.environ.items() if name != TOKEN_VARIABLE}

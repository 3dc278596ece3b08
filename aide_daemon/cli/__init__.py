"""The `aide-daemon` command, and the ways in which it ends."""

import gc
import io
import sys

from aide_daemon.cli.terminal import printable
from aide_daemon.errors import AideError

INTERRUPTED = 130


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # An ASCII locale cannot print users' text, and a flush at exit complains of a closed pipe.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
    sys.stdin = sys.stdin or io.TextIOWrapper(io.BytesIO())  # None where it was closed
    try:
        from aide_daemon.cli.commands import app  # here, since Ctrl-C may come while it loads

        app()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except (AideError, OSError) as error:
        sys.exit(f"aide-daemon: {printable(str(error))}")
    finally:
        gc.freeze()  # else the exit walks through all that was loaded

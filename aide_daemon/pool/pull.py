"""Getting a model into the cache. The hub's library is imported only when there is something to fetch."""

import errno
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from aide_daemon.errors import AideError, StorageFailed
from aide_daemon.pool.children import engine_environment, tethered_group
from aide_daemon.pool.devices import WORKER_TOOLS
from aide_daemon.pool.gguf_header import SPLIT_NAME, BadModelFile, read_header, split_parts
from aide_daemon.pool.profiles import Profile, cached_path, load_profile
from aide_daemon.pool.toml_file import suggest

DEFAULT_QUANTIZATION = "Q4_K_M"

# Vision projectors, drafting heads and importance matrices.
_COMPANION = re.compile(r"mmproj|^(mtp|eagle3|dflash|dspark)-|^imatrix|\.imatrix\.gguf$", re.IGNORECASE)
_QUANTIZATION = re.compile(
    r"(?<![a-z0-9])(?:UD-)?(?:[it]?q\d(?:_[a-z0-9]+)*|b?f16|fp?(?:16|32)|mxfp4\w*)", re.I
)


def ensure_model(name: str) -> Path:
    """A profile's GGUF file, fetched first if need be. Once it is there, no network is touched."""
    profile = load_profile(name)
    if not profile.path.exists():
        with _exclusive(profile.path):
            if profile.path.exists():
                pass  # whoever held the lock has fetched it
            elif profile.convert:
                _build(profile)
            else:
                _download(profile.repository, profile.revision, profile.file)
    return profile.path


def pull_profile(name: str) -> Path:
    """As `ensure_model`, but a file that has been damaged since is fetched again."""
    path = load_profile(name).path
    try:
        if path.exists():
            read_header(path)
    except BadModelFile:
        _say(f"{path.name} is damaged, so it is fetched again")
        path.unlink()
    return ensure_model(name)


def split_source(source: str) -> tuple[str, str]:
    """The repository and what is wanted of it, from OWNER/NAME[:QUANT] or a pasted link."""
    text = re.sub(r"^(https?://)?(huggingface|hf)\.co/|\?.*$|/tree/main/?$", "", source.strip())
    repository, *wanted = re.split(r":|/(?:blob|resolve)/main/", text, maxsplit=1)
    return repository.rstrip("/"), "".join(wanted) or DEFAULT_QUANTIZATION


def pull_repository(repository: str, wanted: str) -> Path:
    """The GGUF file of that quantisation or name; of a split model, its first part."""
    from aide_daemon.pool import hub

    file = choose_file(repository, hub.list_files(repository), wanted)
    path = cached_path(repository, file)
    with _exclusive(path):
        _download(repository, "main", file)
    return path


def is_model(name: str) -> bool:
    """A file to start a model from: not a later part, nor one that only serves a model."""
    return (
        name.lower().endswith(".gguf")
        and not _COMPANION.search(Path(name).name)
        and split_parts(Path(name))[0] == Path(name)
    )


def choose_file(repository: str, names: Iterable[str], wanted: str) -> str:
    models = {name: _quantization(name) for name in names if is_model(name)}
    if not models:
        raise AideError(f"{repository} has no GGUF model. Such repositories' names mostly end in -GGUF.")
    wanted = wanted.strip()
    matching = [
        name
        for name, quantization in models.items()
        if wanted.upper() in (name.upper(), Path(name).name.upper(), quantization)
    ] or [name for name, quantization in models.items() if quantization == f"UD-{wanted.upper()}"]
    if not matching:
        known = sorted({quantization or name for name, quantization in models.items()})
        raise AideError(f'{repository} has no "{wanted}". Choose from: {", ".join(known)}.')
    # Some publishers have the same model both whole and split.
    if len({SPLIT_NAME.sub(r"\g<stem>.gguf", name) for name in matching}) > 1:
        raise AideError(f"{repository} has several {wanted} files. Name one of: {', '.join(matching)}.")
    return min(matching, key=len)


def _quantization(name: str) -> str | None:
    found = _QUANTIZATION.findall(name)
    return found[-1].upper() if found else None


def _download(repository: str, revision: str, file: str) -> None:
    from aide_daemon.pool import hub

    listed = hub.list_files(repository, revision)
    parts = [part.as_posix() for part in split_parts(Path(file))]
    for name in parts:
        if name not in listed:
            raise AideError(f"{repository} lacks {name}. {suggest(name, listed)}")
    # The first part comes last, so that where it is, the whole model is.
    hub.download([listed[name] for name in reversed(parts)], cached_path(repository, ""))


def _build(profile: Profile) -> None:
    from aide_daemon.pool import convert, hub

    name = profile.repository.rpartition("/")[2]
    work = profile.path.with_name(f".{profile.file}.work")
    work.mkdir(exist_ok=True)
    for abandoned in work.glob(".*.partial"):
        abandoned.unlink()
    whole, quantized = work / "unquantized.gguf", work / "quantized.gguf"
    files = (*convert.SETTINGS, *profile.convert)
    if not whole.exists():
        _say(f"Fetching {profile.repository}")
        copies = {file: hub.cached_copy(profile.repository, profile.revision, file) for file in files}
        if missing := [file for file, copy in copies.items() if not copy and not (work / file).exists()]:
            listed = hub.list_files(profile.repository, profile.revision)
            if absent := set(missing) - set(listed):
                raise AideError(f"{profile.repository} lacks {', '.join(sorted(absent))}.")
            hub.download(
                [listed[file] for file in missing], work, spare=sum(listed[file].size for file in files)
            )
        checkpoint = {file: copy or work / file for file, copy in copies.items()}
        hub.require_space(work, sum(path.stat().st_size for path in checkpoint.values()))
        convert.convert(checkpoint, whole, name)
    for file in files:
        (work / file).unlink(missing_ok=True)
    hub.require_space(work, profile.size)
    _quantize(whole, quantized, profile.quantization, name)
    quantized.replace(profile.path)
    shutil.rmtree(work)


def _quantize(source: Path, target: Path, quantization: str, name: str) -> None:
    command = [*WORKER_TOOLS, "quantize", str(source), str(target)]
    _say(f"Quantising {name} to {quantization}")
    with tethered_group() as group:
        done = subprocess.run(
            [*command, "--type", quantization],
            capture_output=True,
            errors="replace",
            env=engine_environment(),
            process_group=group,
        )
    if done.returncode:
        raise AideError(f"Could not quantise {name} (exit {done.returncode}): {done.stderr[-1000:].strip()}")


@contextmanager
def _exclusive(model: Path) -> Iterator[None]:
    model.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(model.with_name(f".{model.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        _say(f"Waiting for another process that is fetching {model.name}")
        lock.acquire()
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise StorageFailed(
            f"The disk that holds {model.parent} is full. Make room and run the command again; "
            "what has arrived is kept."
        ) from error
    finally:
        lock.release()


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)

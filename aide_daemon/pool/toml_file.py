"""TOML that people write: checked against a model, with each mistake named by its line."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from aide_daemon.errors import AideError

BOM = "\ufeff"
MAX_BYTES = 256 * 1024
MAX_REPORTED = 5

# By a sign in tomllib's message or in the line that it names.
_SYNTAX_ADVICE = {
    "\r": "Lines end in a bare CR. Save the file with LF or CRLF.",
    "[\xa0\u200b\u202f\u3000]": "The line has a non-breaking or invisible space. Retype its spaces.",
    "```": "Remove the Markdown fence.",
    "Unescaped|hex value": "Put text with backslashes in 'single quotes'.",
    "Invalid value": 'Text goes in straight quotes, as in "coder"; true and false are lower case.',
}

Keys = tuple[str | int, ...]


class Mistake(ValueError):
    """Raised by a table's validator, to point at one of its keys."""

    def __init__(self, message: str, *keys: str) -> None:
        super().__init__(message)
        self.keys = keys


def suggest(word: str, known: Iterable[str]) -> str:
    """The sentence that follows an unknown name."""
    from rapidfuzz import fuzz, process  # slow to load, and only a mistake needs it

    names = list(known)
    best = process.extractOne(word, names, scorer=fuzz.ratio, processor=str.casefold, score_cutoff=60)
    best = best or process.extractOne(word, names, processor=str.casefold, score_cutoff=85)
    return f'Did you mean "{best[0]}"?' if best else f"Choose from: {', '.join(names)}."


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise Mistake(f'unknown key "{key}". {cls.advice(key, given[key])}', key)
            kind = cls.model_fields[key].annotation
            # pydantic would take true for 1.
            if isinstance(given[key], bool) and {int, float} & {kind, *get_args(kind)}:
                raise Mistake("should be a number.", key)
        return given

    @classmethod
    def advice(cls, key: str, value: object) -> str:
        return suggest(key, cls.model_fields)


T = TypeVar("T", bound=Table)


@dataclass(frozen=True)
class Statement:
    """A heading, a key with its value, a comment or an empty line."""

    line: int
    text: str
    defines: dict[str, Any]  # from the root of the file

    def depth(self, keys: Keys) -> int:
        """How many of the keys, from the first, it defines."""
        table: Any = self.defines
        for count, key in enumerate(keys):
            if not isinstance(table, dict) or key not in table:
                return count
            table = table[key]
        return len(keys)


def statements(text: str) -> Iterator[Statement]:
    """Valid TOML, cut where each part parses by itself: tomllib keeps no positions."""
    heading, pending, start = "", "", 1
    for number, line in enumerate(re.split("(?<=\n)", text), 1):
        pending += line
        if number > start and not re.search("]|}|'''|\"\"\"", line):
            continue
        is_heading = pending.lstrip().startswith("[")
        try:
            defines = tomllib.loads(pending) and tomllib.loads(pending if is_heading else heading + pending)
        except tomllib.TOMLDecodeError:
            continue  # inside a value of several lines
        yield Statement(start, pending, defines)
        heading, pending, start = pending if is_heading else heading, "", number + 1


def read_text(path: Path) -> str:
    """The file as it is, with its byte-order mark and line ends."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise AideError(f"{path} is over {MAX_BYTES // 1024} KiB. Is it the TOML file that you meant?")
        return data.decode()
    except OSError as error:
        raise AideError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise AideError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from error


def read_values(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text.removeprefix(BOM))
    except tomllib.TOMLDecodeError as error:
        raise AideError(
            f"{path} is not valid TOML: {error}. {_syntax_advice(str(error), text)}".strip()
        ) from error
    except (RecursionError, ValueError) as error:
        raise AideError(f"{path} has a value that is nested too deeply, or too long.") from error


def parse(model: type[T], text: str, path: Path) -> T:
    """Validators find the file's folder in their context."""
    try:
        return model.model_validate(read_values(text, path), context=path.absolute().parent)
    except ValidationError as error:
        parts = list(statements(text.removeprefix(BOM)))
        mistakes = [_describe(found, parts, path) for found in error.errors()[:MAX_REPORTED]]
        raise AideError("\n".join(mistakes)) from None  # the cause would quote the values, a key among them


def _syntax_advice(message: str, text: str) -> str:
    where = re.search(r"at line (\d+)", message)
    line = text.replace("\r\n", "\n").split("\n")[int(where[1]) - 1] if where else ""
    causes = (advice for sign, advice in _SYNTAX_ADVICE.items() if re.search(sign, f"{message}\n{line}"))
    return next(causes, "")


def _describe(found: Mapping[str, Any], parts: list[Statement], path: Path) -> str:
    keys = tuple(key for key in found["loc"] if key != "[key]")
    cause = found.get("ctx", {}).get("error")
    if isinstance(cause, Mistake):
        keys += cause.keys
    if cause is not None:
        message = str(cause)
    elif found["type"] in ("model_type", "dict_type"):
        message = "should be a table, with its own [heading]."
    else:
        message = found["msg"].removeprefix("Input ").replace("tuple", "list") + "."
    name = ".".join(key if key.isprintable() else repr(key) for key in keys if isinstance(key, str))
    nearest = max(parts, key=lambda statement: statement.depth(keys))
    line = f", line {nearest.line}" if nearest.depth(keys) else ""
    return f"{path}{line}: {name}: {message}"

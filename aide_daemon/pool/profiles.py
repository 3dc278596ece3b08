"""Known models: where each comes from, and where it lies once fetched."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from aide_daemon.errors import AideError
from aide_daemon.paths import model_cache, shipped
from aide_daemon.pool.manifest_values import Roles, Size, ToolSkill, choose
from aide_daemon.pool.toml_file import Table, parse, read_text

if TYPE_CHECKING:
    from aide_daemon.pool.manifest import EngineSpec


class Profile(Table):
    description: str = Field(description="One line for `aide-daemon pull`.")
    repository: str = Field(description="The Hugging Face repository.")
    revision: str = Field("main", description="Its branch or commit.")
    file: str = Field(description="The GGUF file there, or the name of the one that is made from it.")
    quantization: str = Field(description="As llama.cpp names it.")
    convert: tuple[str, ...] = Field(
        (), description="The repository's safetensors, and any template, to convert and quantise here."
    )
    size: Size = Field(description="Roughly, of the GGUF file.")
    context: int = Field(description="The context that it was trained for.")
    roles: Roles = Field(description="The roles that `pull` suggests.")
    tools: ToolSkill | None = Field(None, description="How well it calls tools.")
    tested: bool = Field(False, description="It has been run with this release.")

    @property
    def path(self) -> Path:
        return cached_path(self.repository, self.file)


def cached_path(repository: str, file: str) -> Path:
    return model_cache() / repository.replace("/", "--") / file


@cache
def profile_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in shipped("engines").glob("*.toml")))


@cache
def load_profile(name: str) -> Profile:
    try:
        path = shipped("engines") / f"{choose(name, profile_names(), 'profile')}.toml"
    except ValueError as error:
        raise AideError(str(error)) from error
    return parse(Profile, read_text(path), path)


def model_path(spec: "EngineSpec") -> Path:
    """Where the model of an engine without a `url` lies, or will once it is pulled."""
    return spec.path or load_profile(str(spec.profile)).path

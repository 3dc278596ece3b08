"""The manifest: which engines make up the pool, and how work is routed between them."""

from pathlib import Path
from typing import Any, Self

from pydantic import ByteSize, Field, ValidationInfo, field_validator, model_validator

from aide_daemon.errors import NewerFormat
from aide_daemon.loopback import is_loopback
from aide_daemon.pool import manifest_values as value
from aide_daemon.pool.plan import STALL_SECONDS
from aide_daemon.pool.profiles import load_profile, model_path, profile_names
from aide_daemon.pool.toml_file import Mistake, Table, parse, read_text, suggest
from aide_daemon.routing.phases import PHASE_ROLES
from aide_daemon.routing.situation import Policy

FORMAT = 1

_SOURCES = ("path", "profile", "url")
_ATTACHED_ONLY = ("location", "api_key_env", "model")
_STARTED_ONLY = ("args", "rpc", "threads", "gpu_layers", "mmproj", "draft", "kernels")
_LLAMA_SERVER_ONLY = ("args", "rpc", "mmproj")


class EngineSpec(Table):
    """One model, with one of `path`, `profile` and `url`."""

    path: value.File | None = Field(
        None, description="A GGUF file, or the first part of a split one. Relative to the manifest."
    )
    profile: str | None = Field(None, description="A known model, as `aide-daemon pull` lists them.")
    url: value.Url | None = Field(
        None, description="A running OpenAI-style server, like `http://127.0.0.1:8080/v1`."
    )
    roles: value.Roles = Field((), description="The work that it takes. With none, it gets `chat`.")
    context: int | None = Field(
        None,
        ge=16,
        description="Tokens per conversation. Else the most that fits, or what the server reports.",
    )
    capability: float | None = Field(
        None, ge=0, description="Higher is stronger. Else from the parameter count."
    )
    tokens_per_second: float | None = Field(
        None, gt=0, description="Its decode speed, shown as estimated until BENCH has measured it."
    )
    tools: value.ToolSkill | None = Field(
        None, description="How well it calls tools. Else from its profile or chat template."
    )
    vision: bool = Field(False, description="The attached server reads images. Implied by `mmproj`.")
    runtime: value.RuntimeName = Field("auto", description="What runs it. `auto` goes by measurement.")
    backend: value.BackendName = Field("auto", description="Where it computes. `auto` goes by measurement.")
    pin: bool = Field(False, description="Keep it loaded: it is never evicted, nor unloaded when idle.")
    threads: int | None = Field(None, ge=1, le=1024, description="CPU threads. Else chosen for the machine.")
    slots: int | None = Field(None, ge=1, le=256, description="Requests that it serves at once.")
    gpu_layers: int | None = Field(None, ge=0, description="Layers on the GPU. Else as many as fit.")
    draft: str = Field(
        "auto",
        description="The small model that drafts for it: an engine's id, a GGUF file, `off`, "
        "or `auto` for one of the pool's where that helps.",
    )
    kernels: bool = Field(
        True, description="The worker may compute with its own kernels. With `false`, only with llama.cpp's."
    )
    mmproj: value.File | None = Field(
        None, description="The GGUF projector with which it reads images. Needs `llama-server`."
    )
    args: tuple[str, ...] = Field((), description="More arguments for `llama-server`, one word each.")
    rpc: value.Endpoints = Field(
        (), description="llama.cpp RPC servers to spread it over, as `host:port`. Needs `llama-server`."
    )
    location: value.Location = Field(
        "local",
        description="Required for a `url` off this machine. A `cloud` engine is used only by name.",
    )
    api_key_env: value.Variable | None = Field(
        None, description="The environment variable that holds the attached server's key."
    )
    model: str | None = Field(
        None,
        min_length=1,
        description="Its name on the attached server. Else the first that the server lists.",
    )

    @property
    def sees_images(self) -> bool:
        return self.vision or self.mmproj is not None

    @property
    def needs_llama_server(self) -> bool:
        return self.runtime == "llama-server" or any(getattr(self, key) for key in _LLAMA_SERVER_ONLY)

    @classmethod
    def advice(cls, key: str, value: object) -> str:
        if isinstance(value, dict):
            return 'An id with a dot needs quotes, as in [engines."qwen2.5"].'
        return super().advice(key, value)

    @field_validator("profile")
    @classmethod
    def _known_profile(cls, name: str) -> str:
        return value.choose(name, profile_names(), "profile")

    @field_validator("draft", mode="before")
    @classmethod
    def _locate_draft(cls, given: Any, info: ValidationInfo) -> Any:
        word = str(given).strip().lower()
        if word.endswith(".gguf") or "/" in word:
            return str(value.locate(str(given), info.context))
        return {"true": "auto", "auto": "auto", "false": "off", "off": "off"}.get(word, given)

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        given = self.model_fields_set
        for key in _STARTED_ONLY if self.url else _ATTACHED_ONLY:
            if key in given:
                whose = "that the daemon starts, not a `url`" if self.url else "with a `url`"
                raise Mistake(f"is only for an engine {whose}. A model file goes in `path`.", key)
        if len(sources := [key for key in _SOURCES if key in given]) != 1:
            raise Mistake("needs exactly one of `path`, `profile` and `url`.", *sources[1:2])
        for key in _LLAMA_SERVER_ONLY:
            if self.runtime == "embedded" and getattr(self, key):
                raise Mistake('needs runtime = "llama-server".', key)
        if self.vision and not (self.url or self.mmproj):
            raise Mistake("needs `mmproj`, the model's projector file.", "vision")
        if self.url and self.location == "local" and not is_loopback(self.url):
            raise Mistake('is not on this machine. Add location = "lan" or "cloud" to allow that.', "url")
        if self.profile and self.tools is None:
            return self.model_copy(update={"tools": load_profile(self.profile).tools})
        return self


class RoutingSpec(Table):
    """How a phase and a tier are chosen."""

    picker: value.Picker = Field("efficient_first", description="The tier to use when no signal decides.")
    confidence_threshold: float = Field(
        0.5, ge=0, le=1, description="How sure the stage scorer must be to choose the tier."
    )
    attempts: value.Tiers = Field(
        (),
        description="The tier of each of the agent's attempts at a task, starting over after the last. "
        "Else the picker's, and capable after two failures.",
    )
    default: str | None = Field(
        None, description="The engine that a new conversation falls back on. Else the most capable."
    )
    classifier: str | None = Field(
        None, description="A local engine that is asked for the tier when the stage scorer is unsure."
    )
    classifier_seconds: float = Field(2.0, gt=0, description="How long the classifier may take.")
    phase_roles: dict[value.PhaseName, value.Roles] = Field(
        {}, description="By phase, the roles that serve it, best first. Replaces that phase's row."
    )
    phase_patterns: dict[value.PhaseName, value.Patterns] = Field(
        {}, description="By phase, regular expressions that put a message in it. They are tried first."
    )
    tool_names: dict[str, value.ActionName] = Field({}, description="By name, what a client's tool does.")
    failure_patterns: value.Patterns = Field(
        (), description="Regular expressions that mark a command's output as a failure."
    )
    test_commands: value.Patterns = Field((), description="Regular expressions for commands that run tests.")

    @field_validator("phase_roles", "phase_patterns", mode="before")
    @classmethod
    def _one_row_a_phase(cls, given: Any, info: ValidationInfo) -> Any:
        seen = set()
        for phase in given if isinstance(given, dict) else ():
            if phase.strip().upper() in seen:
                raise Mistake("this phase is listed twice.", phase)
            if info.field_name == "phase_roles" and not given[phase]:
                raise Mistake("needs at least one role.", phase)
            seen.add(phase.strip().upper())
        return given


class HandoffSpec(Table):
    """What happens when a conversation moves to another engine."""

    approval: value.Approval = Field("ask", description="Whether a switch waits for your approval.")
    wait: float = Field(
        120.0, ge=0, description="Seconds to hold a request that cannot go on without an approval."
    )
    history: value.History = Field(
        "auto", description="What the next engine reads. `auto` is `full` where that is quick, else `bundle`."
    )
    notes: bool = Field(False, description="Tell the engine, in one line, why the tier changed.")
    notify: bool = Field(False, description="Show a desktop notification when a gate waits for you.")


class PoolSpec(Table):
    """What the pool may use, and for how long."""

    memory: value.Size | None = Field(
        None, description="System memory for all loaded engines. Else most of the machine's."
    )
    gpu_memory: value.Size | None = Field(None, description="The same, for each GPU.")
    idle_seconds: float | None = Field(
        None, gt=0, description="Unload an engine that was unused this long. Else only to make room."
    )
    queue: int = Field(64, ge=0, description="Requests that may wait for an engine. More get a 429.")
    stall_seconds: float = Field(
        STALL_SECONDS, gt=0, description="Restart an engine that shows no progress for this long."
    )
    snapshots: value.Size = Field(
        ByteSize(8 * 10**9), description="Disk space for saved prompt caches. `0` turns them off."
    )
    keep_days: float = Field(30.0, gt=0, description="Days that a conversation is kept after its last turn.")


TABLES: dict[str, type[Table]] = {
    "engines.ID": EngineSpec,
    "routing": RoutingSpec,
    "handoff": HandoffSpec,
    "pool": PoolSpec,
}


class Manifest(Table):
    format: int = Field(FORMAT, ge=1, description="The version of this file's format.")
    engines: dict[value.EngineId, EngineSpec] = Field({}, description="The engines, by id.")
    routing: RoutingSpec = RoutingSpec()
    handoff: HandoffSpec = HandoffSpec()
    pool: PoolSpec = PoolSpec()

    def policy(self) -> Policy:
        routing = self.routing
        return Policy(
            picker=routing.picker,
            confidence_threshold=routing.confidence_threshold,
            attempts=routing.attempts,
            default=routing.default,
            phase_roles={**PHASE_ROLES, **routing.phase_roles},
            phase_patterns=routing.phase_patterns,
            tool_names=routing.tool_names,
            failure_patterns=routing.failure_patterns,
            test_commands=routing.test_commands,
        )

    def draft_path(self, engine: str) -> Path | None:
        """The file that an engine's `draft` names; None for `auto` and `off`."""
        draft = self.engines[engine].draft
        if draft in ("auto", "off"):
            return None
        return model_path(self.engines[draft]) if draft in self.engines else Path(draft)

    @classmethod
    def advice(cls, key: str, value: object) -> str:
        homes = [name for name, table in TABLES.items() if key in table.model_fields]
        return f"It belongs under [{homes[0]}]." if homes else super().advice(key, value)

    @model_validator(mode="wrap")
    @classmethod
    def _refuse_newer_format(cls, given: Any, validate: Any) -> Any:
        found = given.get("format") if isinstance(given, dict) else None
        if isinstance(found, int) and found > FORMAT:
            raise NewerFormat("The manifest", found, FORMAT)
        return validate(given)

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        if not self.engines:
            raise Mistake("there is no engine. Add one with `aide-daemon engines add FILE`.", "engines")
        seen: dict[str, str] = {}
        for name, spec in self.engines.items():
            if seen.setdefault(name.casefold(), name) != name:
                raise Mistake(f'differs from "{seen[name.casefold()]}" only in case.', "engines", name)
            if spec.draft not in ("auto", "off") and not Path(spec.draft).is_absolute():
                drafter = self._engine(spec.draft, "engines", name, "draft")
                if drafter.url or drafter is spec:
                    raise Mistake("should be another engine, with a model file.", "engines", name, "draft")
        for key in ("default", "classifier"):
            chosen = getattr(self.routing, key)
            if chosen is not None and self._engine(chosen, "routing", key).location == "cloud":
                raise Mistake("a cloud engine serves only requests that name it.", "routing", key)
        return self

    def _engine(self, name: str, *keys: str) -> EngineSpec:
        if name not in self.engines:
            raise Mistake(f'unknown engine "{name}". {suggest(name, self.engines)}', *keys)
        return self.engines[name]


def load_manifest(path: Path) -> Manifest:
    """Raises AideError, naming each mistake with its line. Model files need not exist yet."""
    return parse(Manifest, read_text(path), path)

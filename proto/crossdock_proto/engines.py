"""Engines, and what an endpoint's replicas run."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from crossdock_proto.aliases import ModelReference
from crossdock_proto.base import Contract, Id, Line, Name, Page, Slug, Text
from crossdock_proto.resources import Duration
from crossdock_proto.routing import Address, EndpointName, EngineKey, TlsPem
from crossdock_proto.tasks import TaskVariable

CUSTOM = "custom"
"""The name of an engine that is only an endpoint's own command."""

OptionValue = bool | int | float | Line
OptionName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,62}$")]
Flag = Annotated[str, Field(pattern=r"^--?[A-Za-z0-9][A-Za-z0-9._-]{0,100}$")]
Image = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._/:@+-]{0,511}$")]
Requirements = Annotated[Text, Field(max_length=64 * 1024)]


def _takes_the_port(command: list[str]) -> list[str]:
    if not any("{port}" in word for word in command):
        raise ValueError("the command must hold {port}, which becomes the port to listen on")
    if any("{adapters}" in word and word != "{adapters}" for word in command):
        raise ValueError("{adapters} must be a word of its own, since it becomes one word for each adapter")
    return command


EngineCommand = Annotated[list[Line], Field(min_length=1, max_length=200), AfterValidator(_takes_the_port)]


class EngineOption(Contract):
    """A setting that an endpoint may give its engine."""

    type: Literal["boolean", "integer", "number", "string"]
    help: Line = ""
    minimum: float | None = None
    maximum: float | None = None
    choices: Annotated[list[int | Line], Field(min_length=1, max_length=200)] | None = None
    default: Line | None = None
    """Passed unless the endpoint sets the option. It may be a placeholder, and is left out if that has no value.
    A whole number is raised to the next of `choices`. Null leaves the option to the engine."""
    default_unless: list[OptionName] = Field(default_factory=list, max_length=20)
    """`default` is also left out if the endpoint sets one of these."""
    flag: Flag | None = None
    """Default: its name with hyphens, as in `--max-model-len`. A boolean passes only the flag."""
    false_flag: Flag | None = None
    """What a boolean passes when it is false. Default: nothing."""

    @model_validator(mode="after")
    def _suits_its_type(self) -> Self:
        wanted = {"integer": int, "string": str}.get(self.type)
        if any(type(choice) is not wanted for choice in self.choices or ()):
            raise ValueError("`choices` are for an integer or a string, and must be of that type")
        if self.type in ("boolean", "string") and (self.minimum, self.maximum) != (None, None):
            raise ValueError("`minimum` and `maximum` are for an integer or a number")
        if self.type == "boolean" and self.default is not None:
            raise ValueError("a boolean has no `default`: put its flag in the command")
        return self


class AdapterMode(Contract):
    """How an engine is run when it has LoRA adapters to serve."""

    command: EngineCommand
    """In place of its usual one."""
    requirements: Requirements = ""
    """Besides its usual ones, as is `env`."""
    env: dict[TaskVariable, Line] = Field(default_factory=dict, max_length=100)
    loads_on_request: bool = False
    """It is healthy before it has loaded anything, so the replica first asks each model for a token."""


class Engine(Contract):
    """A program that serves a model's folder with the OpenAI API."""

    name: Slug = CUSTOM
    description: Line = ""
    command: EngineCommand
    """Run with no shell. {host}, {port}, {model_dir}, {name}, {device}, {dtype}, {gpus}, {gpu_memory},
    {shared_gpu_memory}, {adapters}, {adapter_count} and {adapter_rank} are filled in."""
    requirements: Requirements = ""
    """In pip's format. Empty text means: use the node's Python as it is."""
    image: Image | None = None
    """In place of the queue's."""
    env: dict[TaskVariable, Line] = Field(default_factory=dict, max_length=100)
    key_variable: TaskVariable | None = None
    """Where it looks for the key that it asks of its callers. Each replica puts a new one there."""
    options: dict[OptionName, EngineOption] = Field(default_factory=dict, max_length=100)
    reserved_flags: list[Flag] = Field(default_factory=list, max_length=100)
    """Refused in an endpoint's `args`, as are the command's flags for {host}, {port}, {name} and the models."""
    with_adapters: AdapterMode | None = None
    """Without this, it takes adapters only if `command` has {adapters}."""
    health_path: Annotated[str, Field(pattern=r"^/[A-Za-z0-9._/-]{0,200}$")] = "/health"
    """Answers 200 to a GET once the model is loaded."""
    load_timeout: Duration = 1800
    unhealthy_timeout: Duration = 60
    """How long a loaded engine may fail its health check before its replica ends."""

    @property
    def takes_adapters(self) -> bool:
        return self.with_adapters is not None or "{adapters}" in self.command


class EngineCatalogue(Page[Engine]):
    default_with_gpu: Slug
    """The engine of an endpoint that names none, if its replicas have a GPU."""
    default_without_gpu: Slug


class ServedAdapter(Contract):
    """A LoRA adapter on the endpoint's model."""

    name: str
    """The `model` of a request for it."""
    model_id: Id
    model_name: str
    follows: str | None = None
    """The `NAME@ALIAS` that it moves with."""


class Recipe(Contract):
    """How a replica serves its model. A change to it replaces the replicas."""

    engine: Engine
    """As it was when it was chosen, so that an upgrade of Crossdock does not change what runs."""
    options: dict[str, OptionValue] = Field(default_factory=dict)
    args: list[str] = Field(default_factory=list)
    image: str | None = None
    adapters: list[ServedAdapter] = Field(default_factory=list)
    base_id: Id | None = None
    """If the endpoint's model is itself an adapter: the model that is loaded under it."""


def _or_else(wanted: str) -> WrapValidator:
    """One complaint, in place of one for each type of a union."""

    def validate(given: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(given)
        except ValidationError:
            raise ValueError(f"give {wanted}") from None

    return WrapValidator(validate)


def _name_or_own(given: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    """An engine of one's own is faulted by its fields, and not also for being no name."""
    try:
        return handler(given)
    except ValidationError:
        if isinstance(given, dict):
            Engine.model_validate(given)
        raise ValueError("give a name from the catalogue, or the fields of your own") from None


class RecipeChoice(Contract):
    """In an edit, what is left out stays, and a null option or adapter is removed."""

    engine: Annotated[Engine | Name | None, WrapValidator(_name_or_own)] = None
    """A name from `/engines`, or your own. Default: `vllm` if a replica has a GPU, else `transformers`."""
    options: dict[Name, Annotated[OptionValue | None, _or_else("a boolean, a number or a line of text")]] = (
        Field(default_factory=dict, max_length=100)
    )
    """Those that the engine declares. Text is read as the option's type."""
    args: Annotated[list[Line], Field(max_length=200)] | None = None
    """Added to the engine's command as they are."""
    image: Annotated[Image | Literal[""] | None, _or_else("a name such as registry.example.org/llama:1")] = (
        None
    )
    """In place of the engine's and the queue's. Empty text removes it."""
    adapters: dict[EndpointName, ModelReference | None] = Field(default_factory=dict, max_length=100)
    """LoRA adapters on the model, by the name that requests ask for."""


class ReplicaReport(Contract):
    """What a replica says of itself."""

    stage: Literal["model", "engine", "routing"]
    """Fetching the model, starting the engine, or loaded and ready for the router."""
    progress: Annotated[Line, Field(max_length=300)] | None = None
    """How far the stage has come, in words."""
    address: Address | None = None
    """Where the engine listens, once it is healthy."""
    key: EngineKey | None = Field(default=None, repr=False)
    """What the engine asks of its callers, if it takes a key."""
    tls: TlsPem | None = Field(default=None, repr=False)
    """The certificate and key that it was given, if the address takes only TLS."""


class ReplicaTls(Contract):
    pem: TlsPem | None = Field(repr=False)
    """A new certificate and its key. Null where routers reach replicas by plain HTTP."""

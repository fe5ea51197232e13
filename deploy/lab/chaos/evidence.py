"""All that the checker goes by. It is saved as JSON, so that a finding can be looked into afterwards."""

from pydantic import BaseModel

from crossdock_proto.attempts import Attempt
from deploy.lab.chaos.plan import Fault, Plan


class Run(BaseModel):
    """One execution of a task's program, by its own account."""

    id: str
    name: str
    task_id: str
    attempt_id: str
    cluster: str
    began: float
    last_seen: float
    status: int | None = None
    """None if it was killed."""
    lines: list[str] = []
    values: list[float] = []
    digest: str | None = None
    """Of the weights that it offered."""
    model_id: str | None = None
    """Set once Crossdock had said that they were stored."""


class Event(BaseModel):
    id: str
    type: str
    subject: str


class Call(BaseModel):
    """To an endpoint."""

    began: float
    ended: float
    prompt: str
    answer: str | None = None
    error: str | None = None


class Strike(BaseModel):
    """A fault that was seen to take effect."""

    fault: Fault
    what: str
    began: float
    ended: float


class Witnessed(BaseModel):
    """What was recorded outside Crossdock."""

    accepted: dict[str, str] = {}
    """The ids that clients got for tasks and pipelines, by name."""
    runs: list[Run] = []
    received: list[Event] = []
    """What the webhooks' receiver took, with a good signature."""
    calls: list[Call] = []
    strikes: list[Strike] = []
    leftovers: list[str] = []
    troubles: list[str] = []
    """Errors that clients got, services that exited by themselves, and refusals by NATS."""
    seconds: float = 0


class StoredModel(BaseModel):
    id: str
    task_id: str | None
    digest: str
    """Of the bytes that a download gave, or why there were none."""


class StoredTask(BaseModel):
    id: str
    name: str
    status: str
    reason: str | None = None
    attempts: list[Attempt] = []
    lines: list[str] = []
    scalars: dict[str, list[tuple[int, float]]] = {}
    """By series, which is the id of a `Run`."""


class Stored(BaseModel):
    """What Crossdock's API says."""

    tasks: list[StoredTask] = []
    models: list[StoredModel] = []
    pipelines: dict[str, str] = {}
    """Their statuses, by id."""
    feed: list[Event] = []
    cpus_in_use: dict[str, float] = {}
    """By cluster."""
    calls_counted: int = 0
    dead_letters: list[str] = []


class Evidence(BaseModel):
    plan: Plan
    witnessed: Witnessed
    stored: Stored

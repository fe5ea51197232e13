"""The parts of Kubernetes objects that are read here. The rest is dropped on arrival, to save memory."""

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel


class _Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True)


class Reference(_Part):
    name: str = ""
    uid: str = ""


class Metadata(_Part):
    name: str
    namespace: str
    uid: str
    labels: dict[str, str] = Field(default_factory=dict)
    owner_references: list[Reference] = Field(default_factory=list)
    deletion_timestamp: str | None = None
    deletion_grace_period_seconds: int = 0


class Object(_Part):
    metadata: Metadata

    @property
    def deleted(self) -> bool:
        return self.metadata.deletion_timestamp is not None


class Condition(_Part):
    type: str
    status: str
    reason: str = ""
    message: str = ""


class _Status(_Part):
    conditions: list[Condition] = Field(default_factory=list)

    def condition(self, kind: str, status: str = "True") -> Condition | None:
        return next(
            (found for found in self.conditions if (found.type, found.status) == (kind, status)), None
        )


class JobStatus(_Status):
    failed: int = 0
    succeeded: int = 0


class BatchJob(Object):
    status: JobStatus = JobStatus()


class Waiting(_Part):
    reason: str = ""
    message: str = ""


class Terminated(Waiting):
    exit_code: int


class ContainerState(_Part):
    waiting: Waiting | None = None
    running: dict[str, object] | None = None
    terminated: Terminated | None = None


class ContainerStatus(_Part):
    name: str
    state: ContainerState = ContainerState()


class PodStatus(_Status):
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    init_container_statuses: list[ContainerStatus] = Field(default_factory=list)
    container_statuses: list[ContainerStatus] = Field(default_factory=list)

    @property
    def containers(self) -> list[ContainerStatus]:
        return self.init_container_statuses + self.container_statuses


class Limits(_Part):
    memory: str | None = None


class ContainerResources(_Part):
    limits: Limits = Limits()


class Container(_Part):
    name: str
    resources: ContainerResources = ContainerResources()


class PodSpec(_Part):
    node_name: str = ""
    containers: list[Container] = Field(default_factory=list)


class Pod(Object):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()


class Event(Object):
    involved_object: Reference
    type: str = ""
    reason: str = ""
    message: str = ""
    last_timestamp: str | None = None

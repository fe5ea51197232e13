"""Pure: the state of each attempt's job, from the Jobs, pods and events in the cluster."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from crossdock_k8s_renderer import failures
from crossdock_k8s_renderer.manifests import ATTEMPT_LABEL
from crossdock_k8s_renderer.objects import BatchJob, Event, Pod, Waiting
from crossdock_launching.backend import Job, Site
from crossdock_proto.attempts import Failure, JobState
from crossdock_proto.kubernetes import CONTAINER

_NO_SUCH_IMAGE = re.compile(
    r"(?<!host )not found|manifest unknown|name unknown|does not exist|access denied|insufficient_scope"
    r"|unauthorized|403 Forbidden|no match for platform|no matching manifest",
    re.IGNORECASE,
)
_REFUSED_POD = re.compile(r"is forbidden|is invalid|denied (the )?request")
_BAD_CONTAINER = re.compile(r"not found|couldn't find key|runAsNonRoot|non-root")
_MISSING_VOLUME = re.compile(r'(?:configmap|secret) "(?P<name>[^"]+)" not found|references non-existent')


@dataclass
class Parts:
    """What the cluster holds of one attempt. Pods can outlive their Job."""

    namespace: str
    job: BatchJob | None = None
    pods: list[Pod] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    """About the Job and those pods, latest first."""


def read(site: Site, jobs: Iterable[BatchJob], pods: Iterable[Pod], events: Iterable[Event]) -> list[Job]:
    found: dict[tuple[str, str], Parts] = {}
    for job in jobs:
        if attempt_id := site.attempt_of(job.metadata.name):
            found[job.metadata.namespace, attempt_id] = Parts(job.metadata.namespace, job)
    for pod in pods:
        if attempt_id := attempt_of(site, pod):
            namespace = pod.metadata.namespace
            found.setdefault((namespace, attempt_id), Parts(namespace)).pods.append(pod)
    about = defaultdict(list)
    for event in events:
        about[event.involved_object.uid].append(event)
    for parts in found.values():
        related = [event for part in (parts.job, *parts.pods) if part for event in about[part.metadata.uid]]
        parts.events = sorted(related, key=lambda event: event.last_timestamp or "", reverse=True)
    return [_job(attempt_id, site.job_name(attempt_id), parts) for (_, attempt_id), parts in found.items()]


def attempt_of(site: Site, pod: Pod) -> str | None:
    """A copy of one of our pods, such as `kubectl debug` makes, is not ours unless it has the Job's name too."""
    attempt_id = site.attempt_of(site.job_name(pod.metadata.labels.get(ATTEMPT_LABEL, "")))
    return attempt_id if attempt_id and pod.metadata.name.startswith(site.job_name(attempt_id)) else None


def _job(attempt_id: str, name: str, parts: Parts) -> Job:
    # The kubelet moves a pod to one of these phases only once all of its containers have stopped.
    live = [pod for pod in parts.pods if pod.status.phase not in ("Succeeded", "Failed")]
    if started := next(filter(_started, live), None):
        doomed = _given_up(parts.job, started) or _held_by_sidecar(parts.job, started)
        return Job(attempt_id, name, JobState.RUNNING, _silence(started), doomed, parts)
    if not live and (parts.pods or _finished(parts.job)):
        return Job(attempt_id, name, JobState.ENDED, details=parts)
    reason, doomed = _pod_wait(name, live[0], parts) if live else _job_wait(parts)
    state = JobState.STARTING if live and live[0].status.condition("PodScheduled") else JobState.WAITING
    return Job(attempt_id, name, state, failures.line(reason), doomed, parts)


def _silence(pod: Pod) -> str | None:
    """Such a pod may still be at work, so it is neither ended nor deleted by force."""
    if not failures.node_is_silent(pod):
        return None
    return f"{failures.node_of(pod)} has stopped answering; the pod holds its room until the node returns or is deleted"


def _given_up(job: BatchJob | None, pod: Pod) -> Failure | None:
    """With no kubelet to confirm its deletion, the pod would keep its task from moving for ever."""
    return failures.explain(job, pod) if pod.deleted and failures.node_is_silent(pod) else None


def _started(pod: Pod) -> bool:
    return pod.status.phase != "Pending" or any(
        container.name == CONTAINER and (container.state.running is not None or container.state.terminated)
        for container in pod.status.container_statuses
    )


def _finished(job: BatchJob | None) -> bool:
    """A Job counts a terminating pod as failed, so this means an end only when it has no pods."""
    if job is None:
        return True
    status = job.status
    return bool(
        status.failed or status.succeeded or status.condition("Failed") or status.condition("Complete")
    )


def _held_by_sidecar(job: BatchJob | None, pod: Pod) -> Failure | None:
    """A second container that never exits would keep the pod of a dead runner for ever."""
    states = {container.name: container.state for container in pod.status.container_statuses}
    task = states.pop(CONTAINER, None)
    died = task and task.terminated and task.terminated.exit_code
    if died and not pod.deleted and any(not state.terminated for state in states.values()):
        return failures.explain(job, pod)
    return None


def _job_wait(parts: Parts) -> tuple[str, Failure | None]:
    if parts.job and parts.job.deleted:
        return "the Job is being deleted", None
    if parts.job and parts.job.status.condition("Suspended"):
        return "the Job is suspended", None
    for event in parts.events:
        if event.reason == "FailedCreate":
            # The pod's name differs at each try, and a reason that changes is reported again.
            words = re.sub(r'^.*?Error creating: (pods "[^"]*" is )?', "", event.message)
            final = _REFUSED_POD.search(event.message) and not failures.refusal_passes(words)
            return words, failures.refused(words) if final else None
    return "creating the pod", None


def _pod_wait(name: str, pod: Pod, parts: Parts) -> tuple[str, Failure | None]:
    if silence := _silence(pod):
        return silence, _given_up(parts.job, pod)
    if pod.deleted:
        return "the pod is being deleted", None
    if not pod.status.condition("PodScheduled"):
        unscheduled = pod.status.condition("PodScheduled", "False")
        return f"{unscheduled.reason}: {unscheduled.message}" if unscheduled else "waiting for a node", None
    events = [event for event in parts.events if event.involved_object.uid == pod.metadata.uid]
    for container in pod.status.containers:
        if (waiting := container.state.waiting) and waiting.reason not in (
            "ContainerCreating",
            "PodInitializing",
        ):
            return f"{waiting.reason}: {waiting.message}", _stuck(waiting, events)
        if container.state.running is not None:
            return f'the container "{container.name}" is running first', None
    if not events or events[0].reason == "Pulled":
        return "starting the container", None
    latest = events[0]
    missing = _MISSING_VOLUME.search(latest.message) if latest.reason == "FailedMount" else None
    doomed = failures.refused(latest.message) if missing and missing["name"] != name else None
    return latest.message if latest.reason == "Pulling" else f"{latest.reason}: {latest.message}", doomed


def _stuck(waiting: Waiting, events: list[Event]) -> Failure | None:
    if waiting.reason in ("ErrImageNeverPull", "InvalidImageName"):
        return failures.no_image(waiting.message)
    if waiting.reason in ("ErrImagePull", "ImagePullBackOff"):
        # While it backs off, an older kubelet leaves the registry's answer only in an event.
        answers = [waiting.message, *(event.message for event in events if event.reason == "Failed")]
        return next((failures.no_image(words) for words in answers if _NO_SUCH_IMAGE.search(words)), None)
    if waiting.reason == "CreateContainerConfigError" and _BAD_CONTAINER.search(waiting.message):
        return failures.refused(waiting.message)
    return None

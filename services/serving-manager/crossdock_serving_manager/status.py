"""Pure: how a stored endpoint reads to its users and to the router."""

from datetime import datetime

from crossdock_proto.endpoints import Endpoint, EndpointStatus, Replica, ReplicaStatus, Revision
from crossdock_proto.routing import Address, Route, Upstream
from crossdock_proto.tasks import TaskStatus
from crossdock_serving_manager import departures
from crossdock_serving_manager.records import StoredEndpoint, StoredReplica, StoredRevision

_STAGES = (None, "image", "start", "code", "environment", "model", "engine", "routing")


def _stage(replica: StoredReplica) -> str | None:
    if replica.report:
        return replica.report.stage
    if replica.task_status is TaskStatus.RUNNING:
        # The task's later stages say only that the replica's program runs, and that begins with the model.
        return (replica.task_stage or "code") if replica.task_stage in _STAGES else "model"
    on_a_node = replica.task_status is TaskStatus.PENDING and replica.task_stage in _STAGES
    return replica.task_stage if on_a_node else None


def replica_view(endpoint: StoredEndpoint, replica: StoredReplica) -> Replica:
    stage: str | None = None
    reason: str | None
    if replica.dismissal:
        status = ReplicaStatus.STOPPING if replica.stopping else ReplicaStatus.DRAINING
        reason = replica.dismissal.reason
    elif replica.reached:
        status, reason = ReplicaStatus.ACTIVE, departures.reason(replica)
    elif stage := _stage(replica):
        status = ReplicaStatus.LOADING
        reason = replica.reach_problem or replica.report.progress if replica.report else replica.task_reason
    else:
        status = ReplicaStatus.QUEUED
        waits_for = "its cluster" if replica.task_status is TaskStatus.PENDING else "the scheduler"
        reason = replica.task_reason or f"waiting for {waits_for}"
    return Replica(
        task_id=replica.task_id,
        model_id=endpoint.revision(replica.revision).model_id,
        revision=replica.revision,
        status=status,
        reason=reason,
        stage=stage,
        created_at=replica.created_at,
    )


def progress(replica: StoredReplica) -> tuple[bool, bool, int, bool, float]:
    """Larger for a replica that is nearer to serving or, all else equal, older."""
    return (
        replica.reached,
        replica.first_reached_at is not None,
        _STAGES.index(_stage(replica)),
        replica.task_status is TaskStatus.PENDING,
        -replica.created_at.timestamp(),
    )


def endpoint_status(endpoint: StoredEndpoint) -> EndpointStatus:
    if not endpoint.replica_count:
        return EndpointStatus.IDLE if endpoint.scaling.max_replicas else EndpointStatus.STOPPED
    if any(replica.serving for replica in endpoint.replicas):
        return EndpointStatus.ACTIVE
    if endpoint.setback and endpoint.setback.cannot_load:
        return EndpointStatus.FAILED
    loading = any(_stage(replica) for replica in endpoint.replicas if replica.dismissal is None)
    return EndpointStatus.LOADING if loading else EndpointStatus.QUEUED


def endpoint_view(endpoint: StoredEndpoint, router_url: str) -> Endpoint:
    starting = [replica for replica in endpoint.current if not replica.reached]
    furthest = replica_view(endpoint, max(starting, key=progress)) if starting else None
    present, setback, trial = endpoint.present, endpoint.setback, endpoint.trial
    reason = furthest.reason if furthest else None
    if setback and not furthest and len(endpoint.current) < endpoint.replica_count:
        reason = f"{setback.failure.message}; the next replica starts at {_clock(setback.retry_at)}"
    untried = trial is not None and present.served_at is None and endpoint.replica_count > 0
    return Endpoint(
        **{name: value for name, value in endpoint if name in Endpoint.model_fields and name != "replicas"},
        **dict(present.recipe),
        **dict(endpoint.scaling),
        project=present.project,
        model_id=present.model_id,
        model_name=present.model_name,
        model_version=present.model_version,
        follows=present.follows,
        resources=present.resources,
        revision=present.number,
        fallback=trial.fallback if trial else None,
        url=f"{router_url.rstrip('/')}/service/{endpoint.id}/{endpoint.name}/v1",
        status=endpoint_status(endpoint),
        updating=untried or any(map(endpoint.is_outdated, endpoint.replicas)),
        reason=reason,
        stage=furthest.stage if furthest else None,
        failure=setback.failure if setback and setback.cannot_load else None,
        replicas=[replica_view(endpoint, replica) for replica in endpoint.replicas],
        traceparent=endpoint.span.traceparent,
    )


def revision_view(revision: StoredRevision) -> Revision:
    return Revision.read(dict(revision) | dict(revision.recipe))


def route(endpoint: StoredEndpoint) -> Route:
    # An adapter that an update removes is served until its replicas drain, in case the update is rolled back.
    revisions = [endpoint.present, *(endpoint.revision(each.revision) for each in endpoint.stand_ins)]
    return Route(
        id=endpoint.id,
        version=endpoint.version,
        team=endpoint.team,
        name=endpoint.name,
        project=endpoint.present.project,
        queue=endpoint.queue,
        created_at=endpoint.created_at,
        upstreams=[_upstream(endpoint, each, each.address) for each in endpoint.replicas if each.address],
        adapters=sorted({name for revision in revisions for name in revision.adapter_names}),
        hold_timeout=endpoint.scaling.hold_timeout,
        silence_limit=endpoint.scaling.silence_limit,
        refusal=_refusal(endpoint),
        traceparent=endpoint.span.traceparent,
    )


def _upstream(endpoint: StoredEndpoint, replica: StoredReplica, address: Address) -> Upstream:
    revision = endpoint.revision(replica.revision)
    uploads = revision.traceparents
    return Upstream(
        task_id=replica.task_id,
        address=address,
        health_path=revision.recipe.engine.health_path,
        reached=replica.reached,
        key=replica.report.key if replica.report else None,
        tls=replica.report.tls if replica.report else None,
        adapters=revision.adapter_names,
        draining=replica.draining,
        cluster=replica.cluster or "",
        model_id=revision.model_id,
        traceparent=uploads.get(revision.model_id),
        adapter_traceparents={
            each.name: uploads[each.model_id] for each in revision.recipe.adapters if each.model_id in uploads
        },
    )


def _refusal(endpoint: StoredEndpoint) -> str | None:
    """Any application's key can read it, so it holds none of the engine's words."""
    status = endpoint_status(endpoint)
    if status is EndpointStatus.STOPPED:
        return "it is stopped"
    return "its model cannot load" if status is EndpointStatus.FAILED and not endpoint.current else None


def _clock(moment: datetime) -> str:
    return f"{moment:%H:%M:%S} UTC"

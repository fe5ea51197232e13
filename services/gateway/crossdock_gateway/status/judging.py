"""Which of an installation's figures are problems. The limits are those of the alerts."""

from collections.abc import Iterator, Sequence

from crossdock_proto.setup import ClusterView
from crossdock_proto.status import ServiceStatus

LONGEST_LAG = 60


def problems(services: Sequence[ServiceStatus], clusters: Sequence[ClusterView] | None) -> list[str]:
    found = [problem for service in services for problem in _of_service(service)]
    if clusters is None:
        return [*found, "the scheduler cannot say how the clusters are"]
    for cluster in clusters:
        if cluster.drained and not cluster.used.cpu:
            continue
        if cluster.silent:
            found.append(f'the launcher of cluster "{cluster.name}" is silent')
        elif cluster.problem:
            found.append(f'cluster "{cluster.name}" does not answer: {cluster.problem}')
    return found


def _of_service(service: ServiceStatus) -> Iterator[str]:
    if service.problem:
        yield f"{service.name}: {service.problem}"
    else:
        yield from (
            f"{service.name} on {each.name}: {each.problem}" for each in service.replicas if each.problem
        )
    if (messaging := service.messaging) is None:
        return
    if not any(replica.leader for replica in service.replicas):
        yield f"{service.name} has no leader"
    if messaging.outbox.seconds > LONGEST_LAG:
        yield f"{service.name} has not published for {messaging.outbox.seconds:.0f} s"
    for consumer, lag in messaging.consumers.items():
        if lag.seconds > LONGEST_LAG:
            yield f"{consumer} is {lag.seconds:.0f} s behind {service.name}"
    if count := messaging.dead_letters:
        yield f"{service.name} has {count} dead letter{'s' * (count > 1)}"

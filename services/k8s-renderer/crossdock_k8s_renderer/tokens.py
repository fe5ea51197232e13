"""The Secret that carries an attempt's token.

It is made before the Job, so that the pod never waits for it, and then given to the Job, so that the cluster
deletes both together. `sweep` finishes the work of a launcher that died in between.
"""

from crossdock_k8s_renderer import manifests
from crossdock_k8s_renderer.api import Api, ApiError, path
from crossdock_k8s_renderer.objects import BatchJob, Object
from crossdock_k8s_renderer.template import Manifest, merge
from crossdock_launching.backend import Site


async def store(api: Api, namespace: str, secret: Manifest) -> bool:
    """False if it was already there."""
    try:
        await api.create(path(namespace, "secrets"), secret)
    except ApiError as error:
        if error.status != 409 or "already exists" not in error.message:
            raise
        return False
    return True


async def hand_over(api: Api, job: BatchJob, secret: Manifest | None = None) -> None:
    """Make the Job own its Secret. `secret` replaces one that was swept away before the Job appeared."""
    namespace, name = job.metadata.namespace, job.metadata.name
    owned = manifests.owned_by(name, job.metadata.uid)
    try:
        await api.patch(path(namespace, "secrets", name), owned)
    except ApiError as error:
        if error.status != 404:
            raise
        if secret:
            await store(api, namespace, merge(secret, owned))


async def sweep(api: Api, site: Site, namespace: str, submitting: set[str]) -> None:
    """Give each Secret with no owner to its Job, or delete it if there is none."""
    query = {"labelSelector": manifests.selector(site)}
    async for page in api.pages(path(namespace, "secrets"), query, metadata_only=True):
        for written in page["items"] or ():
            secret = Object.model_validate(written).metadata
            attempt_id = site.attempt_of(secret.name)
            if not attempt_id or secret.owner_references or attempt_id in submitting:
                continue
            try:
                job = BatchJob.model_validate(await api.get(path(namespace, "jobs", secret.name)))
            except ApiError as error:
                if error.status != 404:
                    raise
                # The precondition spares a Secret that a submit has handed over since the list.
                unchanged = {"resourceVersion": written["metadata"]["resourceVersion"]}
                await api.delete(path(namespace, "secrets", secret.name), preconditions=unchanged)
            else:
                await hand_over(api, job)

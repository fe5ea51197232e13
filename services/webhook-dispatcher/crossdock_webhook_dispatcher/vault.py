"""A webhook's URL and secrets, sealed under the dispatcher's own key."""

from contextlib import suppress
from datetime import datetime

from crossdock_chassis.problems import Conflict
from crossdock_chassis.sealing import Sealer, WrongKey
from crossdock_webhook_dispatcher.store.webhooks import StoredWebhook


class Vault:
    def __init__(self, key: bytes) -> None:
        self._sealer = Sealer(key)

    def seal_url(self, team: str, webhook_id: str, url: str) -> bytes:
        return self._sealer.seal(team, f"{webhook_id}/url", url)

    def seal_secret(self, team: str, webhook_id: str, secret: str) -> bytes:
        return self._sealer.seal(team, f"{webhook_id}/secret", secret)

    def url(self, webhook: StoredWebhook) -> str:
        return self._open(webhook, "url", webhook.sealed_url)

    def secret(self, webhook: StoredWebhook) -> str:
        return self._open(webhook, "secret", webhook.sealed_secret)

    def signing_secrets(self, webhook: StoredWebhook, at: datetime) -> list[str]:
        secrets = [self.secret(webhook)]
        if webhook.sealed_old_secret and webhook.old_secret_expires_at and at < webhook.old_secret_expires_at:
            with suppress(Conflict):  # Rotating is how a webhook gets over the loss of the key.
                secrets.append(self._open(webhook, "secret", webhook.sealed_old_secret))
        return secrets

    def _open(self, webhook: StoredWebhook, part: str, sealed: bytes) -> str:
        try:
            return self._sealer.open(webhook.team, f"{webhook.id}/{part}", sealed)
        except WrongKey:
            raise Conflict(
                f"the webhook's {part} was encrypted with another key",
                "Restore the dispatcher's webhooks.key, or set the URL again and rotate the secret.",
            ) from None

"""The body that a receiver gets. Pure."""

import html
import json

from crossdock._event_text import describe
from crossdock_proto.webhooks import WebhookFormat


def body_for(body_format: WebhookFormat, event: str) -> bytes:
    if body_format is WebhookFormat.CLOUDEVENTS:
        return event.encode()
    # Slack reads <...> as a mention or a link even where its markup is off.
    text = html.escape(describe(json.loads(event)), quote=False)
    return json.dumps({"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}).encode()

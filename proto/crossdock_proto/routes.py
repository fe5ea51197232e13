"""Which service owns which part of the HTTP API."""

import re

API = "/api/v1"
INTERNAL = "/internal/v1"
"""Between services only. The gateway forwards nothing under it."""
CLEARML = "/clearml"
"""The gateway passes what lies under it to clearml-bridge, unread."""

_OWNERS = (
    (
        "metrics-ingest",
        r"tasks/[^/]+/(console(\.txt)?|scalars(\.csv)?|metrics|plots)|(attempts|tasks)/[^/]+/batches",
    ),
    ("model-registry", r"tasks/[^/]+/(checkpoints|datasets)"),
    (
        "gateway",
        r"attempts/[^/]+/(secrets|calls)|tasks/[^/]+/(sessions|workbench-links)|endpoints/[^/]+/chat",
    ),
    ("gateway", r"clusters/[^/]+/tokens"),
    ("scheduler", r"tasks|projects|attempts|queues|clusters|setup|volumes|launchers|usage|journeys"),
    ("model-registry", r"models|aliases|datasets|files|stores|garbage"),
    ("serving-manager", r"endpoints|engines|keys|traffic"),
    ("pipeline-controller", r"pipelines|sweeps"),
    ("webhook-dispatcher", r"events|webhooks"),
)
_PATTERNS = [(service, re.compile(rf"{API}/({paths})(/|$)")) for service, paths in _OWNERS]

API_SERVICES = tuple(dict.fromkeys(service for service, _ in _OWNERS))


def owner(path: str) -> str:
    for service in API_SERVICES:
        if path.startswith(f"{API}/services/{service}/"):
            return service
    return next((service for service, pattern in _PATTERNS if pattern.match(path)), "gateway")

"""The settings that point the `clearml` package at Crossdock, on a user's machine and on a node."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from crossdock import _relay
from crossdock._credentials import Credentials, cache_dir
from crossdock._environment.requirements import name_of

OVERRIDING = "CLEARML_AUTH_TOKEN"
"""The client prefers it to a key and secret."""

_ON_A_NODE = "development.report_use_subprocess: false\n"
"""Its forked reporter holds up each exit by ten seconds."""
_WITH_NO_NETWORK = "http.retries {total: 0, connect: 0}\n"
"""It would keep trying for eight hours."""


def variables(credentials: Credentials) -> dict[str, str]:
    base = f"{_as_sent(credentials.url)}/clearml"
    found = {
        "CLEARML_API_HOST": f"{base}/api",
        "CLEARML_FILES_HOST": f"{base}/files",
        "CLEARML_WEB_HOST": f"{base}/web",
        "CLEARML_API_ACCESS_KEY": "crossdock",
        "CLEARML_API_SECRET_KEY": credentials.token,
    }
    if credentials.ca_file:
        found["CLEARML_API_HOST_VERIFY_CERT"] = os.path.abspath(os.path.expanduser(credentials.ca_file))
    return found


def _as_sent(url: str) -> str:
    """Files' addresses come back with the request's `Host`, and the client compares them letter by letter."""
    parts = urlsplit(url)
    usual_port = {"http": ":80", "https": ":443"}.get(parts.scheme, "")
    return parts._replace(netloc=parts.netloc.lower().removesuffix(usual_port)).geturl()


def overriding_bundle(credentials: Credentials) -> str | None:
    """The variable, if one is set, for which the client's HTTP library passes over our private authority."""
    names = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE") if credentials.ca_file else ()
    return next(filter(os.environ.get, names), None)


def variables_of_task(
    credentials: Credentials,
    task: dict[str, Any],
    installed: str | None,
    folder: Path,
    say: Callable[[str], None],
) -> dict[str, str]:
    """`installed` is the pins of the task's environment, if it has one. The image may bring the client too."""
    listed = "clearml" in map(name_of, (installed or "").splitlines())
    if not (listed or find_spec("clearml")) or "CLEARML_API_HOST" in (*task["env"], *task["secrets"]):
        return {}
    found = {**variables(credentials), OVERRIDING: ""}
    if "workbench" not in task["system_tags"]:  # There, each script is a task of its own.
        found["CLEARML_TASK_ID"] = task["id"]
    (folder / "default").mkdir(parents=True, exist_ok=True)
    (folder / "default" / "sdk.conf").write_text(_ON_A_NODE)
    if _relay.job_folder():
        (folder / "default" / "api.conf").write_text(_WITH_NO_NETWORK)
        if listed:
            say("This node has no network, so the clearml package cannot reach Crossdock from it")
    if name := overriding_bundle(credentials):
        with suppress(OSError):
            both = (Path(os.environ[name]), Path(found["CLEARML_API_HOST_VERIFY_CERT"]))
            (folder / "authorities.pem").write_bytes(b"\n".join(map(Path.read_bytes, both)))
            found[name] = str(folder / "authorities.pem")
    defaults = {
        "CLEARML_CONFIG_PATH": str(folder),
        "CLEARML_CACHE_DIR": str(cache_dir() / "clearml"),
        # The node's folder goes with the attempt, so a model that is not uploaded is lost.
        "CLEARML_DEFAULT_OUTPUT_URI": found["CLEARML_FILES_HOST"],
    }
    return {**{name: os.environ.get(name, value) for name, value in defaults.items()}, **found}

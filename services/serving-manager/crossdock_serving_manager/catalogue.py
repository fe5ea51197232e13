"""The engines that an endpoint can name: the built-in ones, and those of the set-up file."""

from collections.abc import Mapping
from pathlib import Path

import yaml

from crossdock_chassis.peers import Peers
from crossdock_chassis.problems import Invalid, suggestion
from crossdock_proto.base import Page
from crossdock_proto.engines import Engine
from crossdock_proto.resources import Resources
from crossdock_proto.routes import INTERNAL

DEFAULT_WITH_GPU, DEFAULT_WITHOUT_GPU = "vllm", "transformers"
BUILT_IN = {
    name: Engine(name=name, **entry)
    for name, entry in yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes()).items()
}


async def current(peers: Peers) -> dict[str, Engine]:
    own = await peers.get("scheduler", f"{INTERNAL}/engines", Page[Engine])
    return BUILT_IN | {engine.name: engine for engine in own.items}


def pick(engines: Mapping[str, Engine], name: str | None, shape: Resources) -> Engine:
    name = name or (DEFAULT_WITH_GPU if shape.gpu else DEFAULT_WITHOUT_GPU)
    if name.lower() not in engines:
        raise Invalid(
            f'there is no engine "{name}"{suggestion(name, engines)}',
            f"Use one of {', '.join(engines)}, or give a command of your own.",
        )
    return engines[name.lower()]

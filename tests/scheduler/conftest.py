import asyncio
from contextlib import ExitStack

import asyncpg
import pytest

from crossdock._api import new_id
from tests.harness.stack import running_stack
from tests.harness.waiting import wait_until
from tests.scheduler.puppets import Puppet
from tests.scheduler.world import setup_of


class Stage:
    """A scheduler whose clusters are all puppets."""

    def __init__(self, stack, exits):
        self.stack = stack
        self._exits = exits

    def set(self, clusters, teams, **queue):
        """Returns a puppet for each cluster, and then an API for each team. Their names are new each time."""
        self.suffix = f"-{new_id()[:6]}"
        self.setup = setup_of(
            *({name + self.suffix: value for name, value in each.items()} for each in (clusters, teams)),
            **queue,
        )
        for cluster in self.setup["clusters"].values():
            cluster["external"] = True
        self.stack.apply(self.setup)
        self.apis = [self.stack.api_for(team) for team in self.setup["teams"]]
        self.puppets = [Puppet(self.stack, name) for name in self.setup["clusters"]]
        self._exits.callback(self.clear)
        for puppet in self.puppets:
            puppet.send()
        wait_until(lambda: all(each["seen_at"] for each in self.stack.api.pages("/clusters")))
        return *self.puppets, *self.apis

    def submit(self, api, gpu=1, queue="any", **fields):
        return self.stack.submit(["true"], queue, api, resources={"gpu": gpu}, **fields)

    def sql(self, query, *values):
        async def run():
            connection = await asyncpg.connect(
                self.stack.database_url, server_settings={"search_path": "scheduler"}
            )
            try:
                return await connection.fetch(query, *values)
            finally:
                await connection.close()

        return asyncio.run(run())

    def clear(self):
        for api in self.apis:
            for task in list(api.pages("/tasks", {"status": ["queued", "pending", "running"]})):
                api.post("/tasks/{task_id}/abort", task_id=task["id"])
        for puppet in self.puppets:
            for assignment in puppet.assignments():
                puppet.vanish(assignment)


@pytest.fixture(scope="module")
def puppet_stack(tmp_path_factory, nats_on_path):
    with running_stack(tmp_path_factory.mktemp("stack"), split=True) as stack:
        yield stack


@pytest.fixture
def stage(puppet_stack):
    with ExitStack() as exits:
        yield Stage(puppet_stack, exits)

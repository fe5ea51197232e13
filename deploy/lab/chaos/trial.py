"""One run: sends the work, strikes the faults, lets things settle, and gathers the evidence."""

import json
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from crossdock.errors import CrossdockError
from deploy.lab.chaos import clusters, faults, installation, ledger, reading, receiver
from deploy.lab.chaos.clients import Clients
from deploy.lab.chaos.clusters import SERVING_TEAM, Clusters
from deploy.lab.chaos.evidence import Evidence, Witnessed
from deploy.lab.chaos.installation import Installation
from deploy.lab.chaos.plan import USERS, Fault, Job, Plan
from deploy.lab.chaos.receiver import Receiver
from deploy.lab.chaos.traffic import WORDS, Traffic
from deploy.lab.chaos.waiting import until, within

Say = Callable[[str], None]

_FAULTS_AT_ONCE = 2
_AIMING_SECONDS = 10
"""How long a fault waits for a job to run that depends on its target."""
_STUCK_SECONDS = 180
"""With no sign of progress for so long, the run stops waiting, and the checker says what is missing."""


class Trial:
    def __init__(
        self, plan: Plan, crossdock: Installation, labs: Clusters, hooks: Receiver, say: Say
    ) -> None:
        self.plan, self.installation, self.clusters = plan, crossdock, labs
        self.setup = labs.connect(crossdock)
        crossdock.operator.put("/setup", {"text": json.dumps(self.setup)})
        apis = {user: crossdock.api_for(team, user) for team, user in USERS}
        self._teams = {team: apis[user] for team, user in USERS}
        for team, api in self._teams.items():
            hooks.subscribe(team, api)
        self._serving = crossdock.api_for(SERVING_TEAM, "app")
        self._witnessed = Witnessed()
        self._clients = Clients(apis, self._witnessed)
        self._traffic = Traffic(self._serving, labs.serving_queues)
        self._hooks, self._say = hooks, say
        self._began = time.monotonic()

    def work(self) -> None:
        until("the endpoints serve", lambda: self._traffic.serves(WORDS[0]))
        self._began = time.monotonic()
        self._traffic.start()
        try:
            self._send_and_strike()
            self._say("The faults are over. Waiting for the work to end")
            self._await_tasks()
            if not within(_STUCK_SECONDS, lambda: self._traffic.serves(WORDS[1])):
                self._witnessed.troubles.append("the endpoints did not finish their update")
        finally:
            self._traffic.stop()
            self._clients.close()
        self._traffic.delete()
        within(60, lambda: not any(reading.cpus_in_use(self.installation.operator).values()))
        within(60, lambda: not self.clusters.leftovers(), period=1)
        within(_STUCK_SECONDS, self._webhooks_are_quiet, period=1)
        answered = sum(not call.error for call in self._traffic.calls)
        within(15, lambda: reading.calls_counted(self._serving) >= answered, period=0.5)
        self._witnessed.seconds = time.monotonic() - self._began

    def evidence(self) -> Evidence:
        stored = reading.stored(self.installation, self._teams.values(), self._serving)
        seen = {
            "runs": ledger.runs(self.clusters.ledger),
            "received": self._hooks.taken[:],
            "calls": self._traffic.calls,
            "leftovers": self.clusters.leftovers(),
            "troubles": [*self._witnessed.troubles, *self._troubles()],
        }
        return Evidence(plan=self.plan, witnessed=self._witnessed.model_copy(update=seen), stored=stored)

    def _send_and_strike(self) -> None:
        """Work and faults each wait for the other, so that every fault meets work on a machine of any speed."""
        jobs, due = deque(self.plan.jobs), deque(self.plan.faults)
        total, striking = len(jobs), dict[str, Future[None]]()
        ahead, progress, updated = self.plan.ahead, _Progress(), False
        with ThreadPoolExecutor(_FAULTS_AT_ONCE) as pool:
            while jobs or due or striking or not updated:
                begun = self._tend()
                striking = {target: each for target, each in striking.items() if not each.done()}
                free = len(striking) < _FAULTS_AT_ONCE
                if due and free and due[0].after <= begun and due[0].target not in striking:
                    fault = due.popleft()
                    striking[fault.target] = pool.submit(self._strike, fault)
                while jobs and total - len(jobs) < min(begun, due[0].after if due else begun) + ahead:
                    self._send(jobs.popleft())
                if begun >= total // 3 and not updated:
                    updated = True
                    self._clients.do("update the endpoints", self._traffic.update)
                if progress.stuck((begun, len(due), len(striking))):
                    return
                time.sleep(0.1)

    def _send(self, job: Job) -> None:
        if not job.pipeline:
            self._clients.submit(job)
        elif not job.parents:
            self._clients.start_pipeline([each for each in self.plan.jobs if each.pipeline == job.pipeline])

    def _tend(self) -> int:
        """Aborts those that have begun and are to be. Returns how many tasks have begun."""
        begun = ledger.begun(self.clusters.ledger)
        for job in self.plan.jobs:
            if job.fate == "be aborted" and job.name in begun:
                self._clients.abort(job)
        return len(begun)

    def _strike(self, fault: Fault) -> None:
        concerned = {job.name for job in self.plan.jobs if fault.concerns(job)}
        within(_AIMING_SECONDS, lambda: concerned & ledger.busy(self.clusters.ledger))
        begun = len(ledger.begun(self.clusters.ledger))
        clock = f"{time.strftime('%T')} {begun:>5} tasks begun"
        self._say(f"{clock}  {fault.kind}: {fault.target}, for {fault.seconds:g} s")
        try:
            self._witnessed.strikes.append(faults.strike(fault, self.installation, self.clusters))
        except Exception as error:
            self._witnessed.troubles.append(f"{fault.kind} ({fault.target}): {error!r}")

    def _await_tasks(self) -> None:
        progress, unended = _Progress(), {"status": ["queued", "pending", "running"], "limit": 200}
        while True:
            begun, sent, apis = self._tend(), self._clients.idle, self._teams.values()
            left = sum(len(api.get("/tasks/rows", query=unended)["items"]) for api in apis)
            left += sum(len(api.get("/pipelines", query={"status": "running"})["items"]) for api in apis)
            if (sent and not left) or progress.stuck((begun, left)):
                return
            time.sleep(0.5)

    def _webhooks_are_quiet(self) -> bool:
        """Whether the last event of every job and pipeline has arrived, and nothing else waits."""
        last = ("attempt.released", "pipeline.completed", "pipeline.failed")
        over = {each.subject for each in self._hooks.taken if any(name in each.type for name in last)}
        pipelines = {job.pipeline for job in self.plan.jobs}
        return (
            over >= {run.attempt_id for run in ledger.runs(self.clusters.ledger)}
            and over >= {id_ for name, id_ in self._witnessed.accepted.items() if name in pipelines}
            and not any(hook["pending"] for api in self._teams.values() for hook in api.pages("/webhooks"))
        )

    def _troubles(self) -> Iterator[str]:
        for daemon in self.installation.daemons:
            try:
                daemon.require_alive()
            except CrossdockError as error:
                yield error.message
        for node in self.installation.nats.daemons:
            for line in self.installation.home.log(node).read_text(errors="replace").splitlines():
                if "Violation" in line or "authentication error" in line:
                    yield f"{node}: {line}"


class _Progress:
    def __init__(self) -> None:
        self._state: object = None
        self._since = time.monotonic()

    def stuck(self, state: object) -> bool:
        if state != self._state:
            self._state, self._since = state, time.monotonic()
        return time.monotonic() - self._since > _STUCK_SECONDS


@contextmanager
def prepared(plan: Plan, folder: Path, say: Say) -> Iterator[Trial]:
    """The services' logs and data stay in `folder`."""
    with ExitStack() as exits:
        say(f"Starting {', '.join(plan.clusters)}, Postgres, three NATS nodes, S3 and two of each service")
        labs = exits.enter_context(clusters.running(plan.clusters))
        crossdock = exits.enter_context(installation.running(folder, labs.host, plan.clusters))
        yield Trial(plan, crossdock, labs, exits.enter_context(receiver.running()), say)

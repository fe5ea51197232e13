"""Revisions of the set-up file."""

from asyncpg import Record

from crossdock_chassis.database import Queries, Transaction
from crossdock_chassis.problems import Conflict
from crossdock_proto import events
from crossdock_proto.clusters import HostCluster
from crossdock_proto.setup import AppliedSetup, Setup, SetupText
from crossdock_scheduler import setup_file
from crossdock_scheduler.policy.rules import Rules
from crossdock_scheduler.store import attempts

ADMISSION_KEY = "admission"
"""Notified by whatever may let a waiting task start."""
SETUP_KEY = "setup"


async def lock_admission(tx: Transaction) -> None:
    """One transaction at a time hands out room or changes how much there is."""
    await tx.execute("SELECT FROM admission FOR NO KEY UPDATE")


class Setups:
    def __init__(self, local: HostCluster | None) -> None:
        self.local = local
        self._latest: AppliedSetup | None = None
        self._rules = Rules(Setup())

    async def rules(self, db: Queries) -> Rules:
        if (setup := await self.current(db)) is not self._rules.setup:
            self._rules = Rules(setup)
        return self._rules

    async def current(self, db: Queries) -> Setup:
        return (await self.applied(db)).setup

    async def applied(self, db: Queries) -> AppliedSetup:
        """Always the committed revision; it is parsed again only when that changes."""
        latest = self._latest
        query = "SELECT * FROM setups WHERE revision > $1 ORDER BY revision DESC LIMIT 1"
        if row := await db.fetchrow(query, latest.revision if latest else -1):
            latest = self._latest = self._in_force(row)
        assert latest is not None, "the first migration stores revision 0"
        return latest

    async def apply(self, tx: Transaction, file: str, setup: Setup, user: str) -> AppliedSetup:
        """The caller has locked admission, and has called `check_jobs` since."""
        [row] = await tx.fetch("SELECT * FROM setups ORDER BY revision DESC LIMIT 1")
        if row["file"] == file:
            return self._in_force(row)
        revision = row["revision"] + 1
        document = setup.model_dump_json(exclude_unset=True, by_alias=True)
        [row] = await tx.fetch(
            "INSERT INTO setups VALUES ($1, $2, $3, $4) RETURNING *", revision, file, document, user
        )
        state = events.SetupState(revision=revision, applied_by=user)
        tx.emit(events.SETUP_APPLIED, state, subject=str(revision), team=None)
        tx.notify(ADMISSION_KEY)
        tx.notify(SETUP_KEY)
        return self._in_force(row)

    def _in_force(self, row: Record) -> AppliedSetup:
        setup = setup_file.with_built_ins(Setup.read(row["document"]), self.local)
        return AppliedSetup(
            revision=row["revision"],
            setup=setup,
            applied_by=row["applied_by"],
            applied_at=row["applied_at"],
        )


async def check_jobs(db: Queries, before: Setup, after: Setup) -> None:
    for name in (await attempts.use(db)).keys() & before.clusters.keys():
        if name not in after.clusters or after.clusters[name].kind != before.clusters[name].kind:
            raise Conflict(
                f'cluster "{name}" still has jobs, so it cannot be removed or change its kind',
                "Set `drained: true` on it first, and let its tasks end or abort them.",
            )


async def text(db: Queries) -> SetupText:
    [row] = await db.fetch(
        "SELECT revision, file AS text, applied_by, applied_at FROM setups ORDER BY revision DESC LIMIT 1"
    )
    return SetupText.read(dict(row))


async def installation(db: Queries) -> str:
    return str(await db.fetchval("SELECT id FROM installation"))

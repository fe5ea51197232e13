"""What a person's groups give them. Pure."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from crossdock_proto.identity import DEFAULT_TEAM, Role
from crossdock_proto.single_sign_on import SingleSignOn, TeamChoice


@dataclass(frozen=True)
class Grants:
    roles: Mapping[str, Role]
    operator: bool

    def choices(self) -> list[TeamChoice]:
        return [
            TeamChoice(team=team, role=role, operator=self.operator and team == DEFAULT_TEAM)
            for team, role in sorted(self.roles.items())
        ]

    def meet(self, team: str, need: str) -> bool:
        if need == "operator":
            return self.operator
        return team in self.roles and self.roles[team].covers(Role(need))


def of(groups: Collection[str], rules: SingleSignOn) -> Grants:
    held = set(groups)
    roles = {
        team: role
        for team, given in rules.teams.items()
        for role, named in (
            (Role.VIEWER, given.viewer),
            (Role.MEMBER, given.member),
            (Role.ADMIN, given.admin),
        )
        if not held.isdisjoint(named)
    }
    operator = not held.isdisjoint(rules.operators)
    return Grants(roles | ({DEFAULT_TEAM: Role.ADMIN} if operator else {}), operator)

"""Single sign-on: what the set-up file says of groups, and what a browser and the gateway tell each other."""

from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from crossdock_proto.base import Contract, Digits, Line, Name, Slug
from crossdock_proto.browsers import SignIn
from crossdock_proto.identity import Role, UserName

Groups = Annotated[list[Annotated[Name, Digits]], Field(max_length=1000)]


class TeamGroups(Contract):
    """The provider's groups whose people have each role. The highest role that a person is given holds."""

    admin: Groups = Field(default_factory=list)
    member: Groups = Field(default_factory=list)
    viewer: Groups = Field(default_factory=list)


class Person(Contract):
    """As the provider knows them for ever."""

    issuer: Line
    subject: Annotated[Name, Digits]


class SingleSignOn(Contract):
    teams: dict[Slug, TeamGroups] = Field(default_factory=dict, max_length=10_000)
    operators: Groups = Field(default_factory=list)
    """The groups whose people are operators, in the team `default`."""
    users: dict[UserName, Person] = Field(default_factory=dict, max_length=10_000)
    """Gives a user name to a person. Needed only for a name that is taken, or to change one."""

    @model_validator(mode="after")
    def _one_name_each(self) -> Self:
        names: dict[tuple[str, str], str] = {}
        for name, person in self.users.items():
            if (other := names.setdefault((person.issuer, person.subject), name)) != name:
                raise ValueError(
                    f'the users "{other}" and "{name}" are the same person, who can have one name'
                )
        return self


class SignOnRules(Contract):
    """What the gateway needs of the set-up in force."""

    revision: int
    single_sign_on: SingleSignOn
    unix_users: list[str]
    """The user names that a cluster maps to a Unix account."""


class SignOnStart(Contract):
    url: str = Field(repr=False)
    """Send the browser there. The provider sends it back to `PUBLIC_URL/sign-in/return`."""
    flow: str = Field(repr=False)
    """Keep it where only this origin can read it. It holds for 15 minutes."""


_Given = Annotated[str, StringConstraints(min_length=1, max_length=8192)]


class SignOnReturn(Contract):
    """The `flow` that this browser kept, and the query that it came back with."""

    flow: _Given = Field(repr=False)
    state: _Given = Field(repr=False)
    code: _Given = Field(repr=False)
    iss: _Given | None = None


class TeamChoice(Contract):
    team: str
    role: Role
    operator: bool


class SignedOn(SignIn):
    team: str
    choices: list[TeamChoice]
    """All the teams that the person's groups give."""


class TeamSwitch(Contract):
    team: Slug

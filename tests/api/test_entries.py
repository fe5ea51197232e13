"""The table that the walk, Schemathesis and the bad values go by has every route."""

from tests.api.routes import OPERATIONS, ROUTES


def test_every_route_has_an_entry():
    missing, gone = OPERATIONS.keys() - ROUTES.keys(), ROUTES.keys() - OPERATIONS.keys()
    lines = "\n".join(f'    "{name}": Route(WHO, BODY),' for name in sorted(missing))
    assert not missing, (
        f"Add to ROUTES in tests/api/routes.py who may call each, and a body that it takes:\n{lines}\n"
        "For a path's {NAME} that is new, add a property NAME to Records in tests/api/records.py."
    )
    assert not gone, "these are in tests/api/routes.py, and not in proto/openapi.json"

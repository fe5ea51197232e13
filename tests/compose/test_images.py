"""What the real images hold. test_running.py starts each of them."""

from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from crossdock_chassis.process import service_names
from deploy.lab import images

pytestmark = [pytest.mark.slow, pytest.mark.labs, pytest.mark.timeout(3600)]


@pytest.fixture(scope="module")
def built(machine_can_run_images):
    return images.build()


def needs(wanted):
    """With the versions that these tests run with."""
    found, seen, waiting = {}, set(), [Requirement(each) for each in wanted]
    while waiting:
        package = waiting.pop()
        found[canonicalize_name(package.name)] = metadata.version(package.name)
        for extra in {"", *package.extras}:
            if (package.name, extra) not in seen:
                seen.add((package.name, extra))
                further = map(Requirement, metadata.requires(package.name) or ())
                waiting += [
                    each for each in further if not each.marker or each.marker.evaluate({"extra": extra})
                ]
    return found


@pytest.mark.parametrize("service", service_names())
def test_an_image_is_not_root_and_holds_only_its_extra_at_the_locked_versions(built, service):
    assert images.config(built[service])["User"] == "10001:10001"
    with images.mounted(built[service]) as root:
        places = list(map(str, root.glob("opt/crossdock/lib/*/site-packages")))
        held = {canonicalize_name(each.name): each.version for each in metadata.distributions(path=places)}
        assert held == needs([f"crossdock[{service}]", *["uv"] * (service == "host-launcher")])
        assert (root / "opt/crossdock/ui/index.html").exists() == (service == "gateway")

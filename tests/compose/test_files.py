"""What the Dockerfile and the Compose file say. The other tests here run them."""

import re
import tomllib
from pathlib import PurePath

import pytest
import yaml

from deploy.lab.images import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
SERVICES = sorted(PROJECT["project"]["entry-points"]["crossdock.services"])
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
ONE_SHOT = {"prepare", "backup"}


@pytest.mark.parametrize("service", SERVICES)
def test_a_service_has_a_target_that_installs_its_extra_and_runs_it(service):
    stages = re.split(r"^FROM .* AS (\S+)$", (ROOT / "deploy/Dockerfile").read_text(), flags=re.MULTILINE)
    steps = dict(zip(stages[1::2], stages[2::2], strict=True))[service]
    assert re.findall(r"--extra (\S+)", steps) == [service]
    assert steps.strip().endswith(f'USER 10001:10001\nCMD ["service", "{service}"]')


def test_compose_runs_and_scrapes_every_service():
    assert [COMPOSE[service]["build"]["target"] for service in SERVICES] == SERVICES
    [job] = yaml.safe_load((ROOT / "deploy/compose/prometheus.yml").read_text())["scrape_configs"]
    assert sorted(job["static_configs"][0]["targets"]) == [f"{service}:9090" for service in SERVICES]


def test_the_build_is_given_all_that_goes_into_the_wheel():
    wheel = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]
    allowed = [line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line.startswith("!")]
    needed = [*wheel["packages"], *wheel["force-include"]]
    assert [path for path in needed if not any(map(PurePath(path).is_relative_to, allowed))] == []


@pytest.mark.parametrize("name", sorted(COMPOSE.keys() - ONE_SHOT))
def test_a_container_is_checked_is_not_root_and_mounts_only_its_own(name):
    service = COMPOSE[name]
    assert service["healthcheck"]["test"]
    assert not service["user"].startswith("0")
    assert "build" in service or re.search(r":v?\d+\.\d+", service["image"])
    for volume in service["volumes"]:
        source = volume.partition(":")[0]
        if source != f"{name}-data":
            assert volume.endswith(":ro")
            assert source == f"{name}-credentials" or (source.startswith("./") and (ROOT / source).exists())


def test_every_secret_comes_from_a_file():
    for service in COMPOSE.values():
        for name, value in service.get("environment", {}).items():
            assert name.endswith("_FILE") or not re.search(
                r"(PASSWORD|TOKEN|SECRET|(ACCESS|SECRET)_KEY)$", name
            )
            assert not re.search(r"://[^/]*:[^/]*@", value)

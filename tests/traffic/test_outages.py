"""Several routers on one data folder, while the manager, Postgres or everything else is down."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from crossdock import Key
from crossdock_proto.traffic import TrafficBatch
from tests.harness.freezing import frozen
from tests.harness.serving import acting_on, ask, small_endpoint
from tests.harness.waiting import wait_until
from tests.traffic.routers import client_of, extra_router, scrape, total

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(start_stack):
    stack = start_stack(split=True)
    with acting_on(stack), small_endpoint(name="chat") as endpoint:
        endpoint.wait(60)
        yield stack


def serve(url, key, requests):
    client = client_of(url, key.secret)
    with ThreadPoolExecutor(4) as callers:
        list(callers.map(lambda _: ask(client, model="chat"), range(requests)))


def spooled(stack):
    try:
        files = (stack.home / "data" / "inference-router" / "traffic").glob("*.json")
        return sum(count.requests for file in files for count in TrafficBatch.read(file.read_bytes()).counts)
    except FileNotFoundError:
        return None


def settled(stack, key, requests):
    def figures():
        return stack.api.get("/traffic", query={"key": key.id})["total"]

    wait_until(lambda: figures()["requests"] >= requests and spooled(stack) == 0)
    return figures()["requests"], figures()["output_tokens"]


def test_counts_arrive_once_after_routers_were_killed_and_stopped_with_all_else_down(site):
    key = Key.create("steady", endpoints=["chat"])
    with extra_router(site) as killed, extra_router(site) as stopped:
        for url in (site.router_url, killed.url, stopped.url):
            serve(url, key, 10)
        assert settled(site, key, 30) == (30, 90)
        site.stop()
        try:
            serve(killed.url, key, 20)
            assert total(scrape(killed.metrics_port), "requests_total", key="steady") == 30
            wait_until(lambda: spooled(site) == 20)
            killed.kill()
            with extra_router(site) as successor:
                serve(successor.url, key, 7)
                wait_until(lambda: spooled(site) == 27)
                successor.kill()
            serve(stopped.url, key, 5)
            stopped.terminate()
            assert (stopped.wait(), spooled(site)) == (0, 32)
        finally:
            site.start()
    with extra_router(site):
        assert settled(site, key, 62) == (62, 186)


def test_counts_arrive_once_while_postgres_and_the_manager_are_killed_under_traffic(site):
    key, sent = Key.create("shaken", endpoints=["chat"]), 0
    with extra_router(site) as second:
        for part in ("postgres", "serving-manager", "postgres"):
            with ThreadPoolExecutor(2) as load:
                served = [load.submit(serve, url, key, 150) for url in (site.router_url, second.url)]
                wait_until(
                    lambda sent=sent: (
                        site.api.get("/traffic", query={"key": key.id})["total"]["requests"] > sent
                    )
                )
                site.kill(part)
            sent += 150 * len([each.result() for each in served])
            assert settled(site, key, sent) == (sent, 3 * sent)


def test_usage_prints_the_hours_while_the_manager_hangs(site):
    key = Key.create("patient", endpoints=["chat"])
    serve(site.router_url, key, 1)
    settled(site, key, 1)
    with frozen(site.pid("serving-manager")):
        serve(site.router_url, key, 4)
        shown = site.cli("usage")
        assert ("GPU-HOURS" in shown.stdout, "REQUESTS" in shown.stdout) == (True, False)
        assert "Requests to endpoints are left out" in shown.stderr
    assert settled(site, key, 5) == (5, 15)


def test_a_collector_that_never_answers_holds_up_neither_requests_nor_the_stop(site):
    key = Key.create("unheard", endpoints=["chat"])
    with socket.create_server(("127.0.0.1", 0)) as collector:
        variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.getsockname()[1]}"}
        variables |= {"OTEL_EXPORTER_OTLP_TIMEOUT": "3600", "OTEL_BSP_MAX_QUEUE_SIZE": "8"}
        with extra_router(site, **variables, OTEL_BSP_MAX_EXPORT_BATCH_SIZE="1") as router:
            serve(router.url, key, 1)
            with collector.accept()[0]:
                serve(router.url, key, 100)
                router.terminate()
                assert router.wait(25) == 0
    assert settled(site, key, 101) == (101, 303)

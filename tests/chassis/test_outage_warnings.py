"""What a service logs while its database is down."""

import logging
from contextvars import copy_context

from crossdock_chassis import web
from crossdock_chassis.logs import Repeats, service_name


def test_each_service_warns_once_in_a_while_and_not_for_each_request(caplog, monkeypatch):
    def fail(service):
        service_name.set(service)
        return web.answer_to(ConnectionRefusedError()).status_code

    def warnings_after(*services):
        assert {copy_context().run(fail, service) for service in services} == {503}
        return caplog.text.count("storage does not answer")

    monkeypatch.setattr(web, "_quiet_until", {})
    assert warnings_after("gateway", "scheduler", "gateway", "scheduler") == 2
    monkeypatch.setattr(web, "_WARNING_GAP", 0)
    assert warnings_after("tracker", "tracker") == 4


def test_an_error_that_repeats_is_logged_once_in_a_while_with_a_count(caplog):
    clock, log = [0], logging.getLogger("crossdock.repeating")
    log.addFilter(Repeats(lambda: clock[0]))
    for clock[0] in range(61):
        log.error("work failed", exc_info=ConnectionRefusedError())
        log.warning("waiting: %s", TimeoutError())
    log.error("work failed", exc_info=KeyError("another cause"))
    log.warning("it answers again")
    log.warning("it answers again")

    assert [(record.msg[:7], getattr(record, "repeats", 0)) for record in caplog.records] == [
        *[("work fa", 0), ("waiting", 0)],
        *[("work fa", 29), ("waiting", 29)] * 2,
        *[("work fa", 0), ("it answ", 0), ("it answ", 0)],
    ]

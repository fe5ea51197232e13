"""Bodies that are too large, slow or many, and a router that is told to stop."""

import http.client
import json
import socket
from contextlib import closing

import openai
import pytest

from tests.harness.serving import ask
from tests.harness.waiting import wait_until
from tests.router.rig import words

LARGE = "x" * 900_000


def begin_upload(rig, length, start=b"", extra="", base="", version="1.1"):
    sock = socket.create_connection(("127.0.0.1", rig.settings.port), timeout=30)
    head = f"POST {base}/v1/completions HTTP/{version}\r\nHost: r\r\nAuthorization: Bearer red\r\n"
    sock.sendall(f"{head}Content-Length: {length}\r\n{extra}\r\n".encode() + start)
    return sock


def answer_on(sock):
    with closing(http.client.HTTPResponse(sock)) as response:
        response.begin()
        return response.status, json.load(response).get("error", {}).get("code")


def probe(rig, path):
    with closing(http.client.HTTPConnection("127.0.0.1", rig.settings.port, timeout=30)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status


def test_a_slow_upload_is_given_up(start_rig):
    rig = start_rig(caller_timeout=0.2)
    with begin_upload(rig, 100, b"{") as sock:
        assert answer_on(sock) == (408, "upload_timeout")


def test_a_caller_who_asks_first_is_told_to_go_on_or_refused(rig, engine):
    body, ask_first = b'{"model": "chat", "prompt": "Hi"}', "Expect: 100-continue\r\n"
    with begin_upload(rig, len(body), extra=ask_first) as sock:
        assert sock.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        sock.sendall(body)
        assert answer_on(sock) == (200, None)
    with begin_upload(rig, 2**30, extra=ask_first) as sock:
        assert sock.recv(12) == b"HTTP/1.1 413"


def test_a_team_that_has_filled_its_room_for_bodies_leaves_some_for_another(start_rig):
    rig = start_rig(body_limit="1Mi", body_memory="4Mi")
    engine = rig.replica()
    rig.route(engine)
    blue = rig.client_of(rig.route(rig.replica(), team="blue"), "blue")
    with rig.asking("mute", user=LARGE), rig.asking("mute", user=LARGE):
        engine.await_held(2)
        assert rig.ask_later(LARGE).exception().code == "overloaded"
        assert rig.ask().choices
        assert ask(blue, LARGE).choices
    wait_until(lambda: rig.admitted == 0)
    assert rig.ask(LARGE).choices


def test_a_stream_and_an_upload_that_is_given_up_give_their_room_back(start_rig):
    rig = start_rig(body_limit="1Mi", body_memory="4Mi")
    route = rig.route(rig.replica())
    for count in (1, 2, 3):
        begin_upload(rig, 2**20, LARGE.encode(), base=f"/service/{route.id}/chat").close()
        assert rig.await_calls(count).error == "caller_left"
    streams = [rig.ask("hold", stream=True, user=LARGE) for _ in range(3)]
    for stream in streams:
        stream.close()


def test_a_stream_to_a_caller_of_http_1_0_ends_though_it_asked_to_keep_the_connection(rig, engine):
    body = b'{"model": "chat", "prompt": "Hi", "stream": true}'
    sock = begin_upload(rig, len(body), body, "Connection: keep-alive\r\n", version="1.0")
    with sock, sock.makefile("rb") as answer:
        assert answer.read().endswith(b"data: [DONE]\n\n")


def test_a_body_that_is_not_in_its_stated_encoding_gets_400(rig):
    with begin_upload(rig, 9, b"not gzip!", "Content-Encoding: gzip\r\n") as sock:
        assert sock.recv(12).endswith(b" 400")


def test_a_malformed_request_leaves_its_key_in_no_log(rig, caplog):
    with begin_upload(rig, 0, extra="Authorization: Bearer cdk_secret\x00\r\n") as sock:
        assert sock.recv(12).endswith(b" 400")
    assert "cdk_secret" not in caplog.text


def test_a_stopping_router_is_not_ready_lets_streams_finish_and_sends_the_held_away(start_rig):
    rig = start_rig(stop_timeout=120)
    engine = rig.replica()
    rig.route(engine)
    rig.route(name="other", hold_timeout=60)
    stream, held = rig.ask("hold", stream=True), rig.ask_later(model="other")
    wait_until(lambda: rig.admitted == 2)
    assert probe(rig, "/readyz") == 200
    rig.stop()
    assert held.exception().code == "router_stopping"
    assert (probe(rig, "/readyz"), probe(rig, "/healthz")) == (503, 200)
    assert rig.ask().choices
    engine.released.release(3)
    assert words(stream) == ["Brindlemark", "it", "is"]
    rig.running.result(30)


def test_in_its_stop_delay_an_idle_router_still_answers_and_keeps_no_connection(start_rig):
    rig = start_rig(stop_delay=3)
    rig.route(rig.replica())
    assert "Connection" not in rig.ask(stream=True).response.headers
    rig.stop()
    wait_until(lambda: probe(rig, "/readyz") == 503)
    stream = rig.ask(stream=True)
    assert (stream.response.headers["Connection"], words(stream)) == ("close", ["Brindlemark", "it", "is"])


def test_at_the_end_of_the_stop_time_open_requests_get_a_clear_error(start_rig):
    rig = start_rig(stop_timeout=0.3)
    engine = rig.replica()
    rig.route(engine)
    stream, plain = rig.ask("hold", stream=True), rig.ask_later("mute")
    engine.await_held(2)
    rig.stop()
    with pytest.raises(openai.APIError, match="this router is stopping"):
        list(stream)
    assert (plain.exception().status_code, plain.exception().code) == (503, "router_stopping")
    engine.await_held(0)

"""The web UI's files, and the pages that the gateway has of its own."""

import gzip
import re
import shutil

import pytest

from tests.gateway.browsers import request

SCRIPT = b"export const answer = 42;"


@pytest.fixture
def built(replica):
    (replica.ui / "assets").mkdir(parents=True)
    (replica.ui / "index.html").write_text('<style nonce="__CSP_NONCE__"></style>first')
    (replica.ui / "frame.html").write_text("frame")
    (replica.ui / ".sources").write_text("hidden")
    (replica.ui / "assets/main-1a.js").write_bytes(SCRIPT)
    (replica.ui / "assets/main-1a.js.gz").write_bytes(gzip.compress(SCRIPT))
    yield lambda path, **headers: request("GET", replica.url + path, headers=headers)
    shutil.rmtree(replica.ui)


def policy_of(answer):
    return dict(each.split(" ", 1) for each in answer.headers["Content-Security-Policy"].split("; "))


def nonce_of(answer):
    nonce = re.search(r'nonce="(.*?)"', answer.data.decode())[1]
    assert policy_of(answer)["style-src"] == f"'self' 'nonce-{nonce}'"
    return nonce


def test_every_address_gets_the_page_with_a_fresh_nonce_under_the_strict_policy(built):
    answers = [
        built(path) for path in ("/", "/index.html", "/tasks/a.b/plots?x=1", "/apis", "/%00", "/" + "x" * 999)
    ]
    assert len({nonce_of(answer) for answer in answers}) == len(answers)
    for answer in answers:
        assert (answer.status, answer.data[-5:], answer.headers["Cache-Control"]) == (
            200,
            b"first",
            "no-store",
        )
        policy = policy_of(answer)
        assert [policy[name] for name in ("default-src", "frame-ancestors", "base-uri")] == ["'none'"] * 3
        assert [policy[name] for name in ("script-src", "connect-src", "frame-src")] == ["'self'"] * 3


def test_the_api_and_the_health_routes_never_get_the_page(built):
    paths = ("/api", "/api/v2/tasks", "/internal/v1/nothing", "/assets/gone.js", "/api/v1/tasks", "/readyz")
    assert [built(path).status for path in paths] == [404, 404, 404, 404, 401, 200]
    assert built("/healthz").json()["status"] == "alive"


def test_no_path_leads_to_a_hidden_file_or_out_of_the_folder(built, replica):
    (replica.ui.parent / "outside").write_text("hidden")
    for path in (
        "/.sources",
        "/%2e%2e/outside",
        "/assets/..%2f..%2foutside",
        f"/{replica.ui.parent}/outside",
    ):
        assert b"hidden" not in built(path).data, path


def test_an_asset_is_immutable_compressed_and_readable_from_the_frame(built):
    for accepted, encoding in (
        ("gzip, br", "gzip"),
        ("br, gzip;q=0.5", "gzip"),
        ("gzip;q=0", None),
        ("br", None),
    ):
        answer = built("/assets/main-1a.js", **{"Accept-Encoding": accepted})
        assert (answer.data, answer.headers.get("Content-Encoding")) == (SCRIPT, encoding)
        assert answer.headers["Content-Type"].startswith("text/javascript")
        assert "immutable" in answer.headers["Cache-Control"]
        assert (answer.headers["Access-Control-Allow-Origin"], answer.headers["Vary"]) == (
            "*",
            "Accept-Encoding",
        )


def test_the_frame_has_an_opaque_origin_and_no_network(built):
    policy = policy_of(built("/frame.html"))
    assert (policy["sandbox"], policy["default-src"], policy["form-action"]) == (
        "allow-scripts",
        "'none'",
        "'none'",
    )
    assert "connect-src" not in policy


def test_a_rebuild_shows_at_once_and_with_no_build_a_page_says_how_to_add_one(built, replica):
    assert built("/").data.endswith(b"first")
    (replica.ui / "index.html").unlink()
    lacking = built("/sign-in")
    assert (b"web UI is not installed" in lacking.data, b"make web" in lacking.data) == (True, True)
    assert nonce_of(lacking)
    (replica.ui / "index.html").write_text("second")
    assert built("/").data == b"second"


def test_the_apis_reference_has_every_route_and_no_script(stack):
    answer = request("GET", f"{stack.url}/api/v1/docs")
    page, document = answer.data.decode(), request("GET", f"{stack.url}/api/v1/openapi.json").json()
    assert nonce_of(answer)
    assert not re.search(r'<script|(src|href)="(https?:)?//', page)
    assert page.count("<details>") == sum(map(len, document["paths"].values()))
    assert set(re.findall(r'href="#(.*?)"', page)) <= set(re.findall(r' id="(.*?)"', page))

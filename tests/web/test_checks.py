"""The checks that every other test relies on can fail."""

from tests.web.checks import axe_faults, overflow


def test_a_page_that_misbehaves_is_found_out(visit):
    visitor = visit("http://127.0.0.1")
    body = """<html lang=en><title>Bad</title><script>document.title = "Ran"</script><script src=/a.js></script>
        <button></button><pre>{}</pre><img alt="" src="http://elsewhere.invalid/a.png">""".format("x" * 500)
    headers = {"Content-Type": "text/html", "Content-Security-Policy": "script-src 'self'"}
    visitor.page.route("**/*", lambda route: route.fulfill(body=body, headers=headers))
    visitor.page.route("/a.js", lambda route: route.fulfill(body="throw new Error('on purpose')"))

    page = visitor.look_at("/")

    assert [fault.partition(":")[0] for fault in axe_faults(page)] == ["button-name"]
    assert overflow(page) > 0
    for fault in ("Content Security Policy", "uncaught: Error: on purpose", "another host: http://elsewhere"):
        assert any(fault in each for each in visitor.faults), visitor.faults
    visitor.faults.clear()

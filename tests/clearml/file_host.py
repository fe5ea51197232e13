"""Requests to the file host that the client would not make, or not without a task."""

from urllib.parse import quote

import urllib3


def upload(person, path, content=b"bytes", **headers):
    body, kind = urllib3.encode_multipart_formdata({path: (path, content)})
    return request(person, "POST", "", body, **{"Content-Type": kind}, **headers)


def download(person, path, method="GET"):
    return request(person, method, "/" + quote(path))


def request(person, method, target, body=None, **headers):
    """`target` goes as it is written, dots and all."""
    address = urllib3.util.parse_url(person.stack.url)
    connection = urllib3.connection.HTTPConnection(address.host, address.port, timeout=60)
    try:
        connection.request(
            method, f"/clearml/files{target}", body, {"Authorization": f"Bearer {person.token}", **headers}
        )
        return connection.getresponse()
    finally:
        connection.close()

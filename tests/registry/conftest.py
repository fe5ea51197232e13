"""A stack on each store, and a client whose requests a test can see and disturb."""

import pytest

from crossdock._api import Api


class Traffic:
    """Stands between an Api and the network. `fault(method, url, options)` may raise, or change the options."""

    def __init__(self, transport):
        self._transport = transport
        self.requests = []
        self.fault = lambda method, url, options: None

    def request(self, method, url, **options):
        self.fault(method, url, options)
        response = self._transport.request(method, url, **options)
        self.requests.append((method, url))
        return response

    def urls(self, method):
        return [url for made, url in self.requests if made == method]


@pytest.fixture
def watched():
    def watch(api):
        copy = Api(api.credentials, patience=60)
        copy.transport = Traffic(copy.transport)
        return copy

    return watch

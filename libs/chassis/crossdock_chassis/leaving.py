"""A replica's last seconds, in which its callers move to the others."""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send


class Leaving:
    """A balancer moves only new connections, and closing one that a caller keeps races with its next request.

    So for a while the replica answers as before, and ends each connection with its next answer.
    """

    def __init__(self, seconds: float) -> None:
        self.begun = False
        self._seconds = seconds

    async def linger(self) -> None:
        self.begun = True
        await asyncio.sleep(self._seconds)

    def around(self, app: ASGIApp) -> ASGIApp:
        async def answer(scope: Scope, receive: Receive, send: Send) -> None:
            async def send_as_last(message: Message) -> None:
                if self.begun and message["type"] == "http.response.start":
                    message = {**message, "headers": [*message.get("headers", ()), (b"connection", b"close")]}
                await send(message)

            await app(scope, receive, send_as_last)

        return answer if self._seconds else app

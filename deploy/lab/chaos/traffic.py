"""Endpoints of two replicas each, and an application that keeps calling them."""

import json
import shutil
import tempfile
import threading
import time
from pathlib import Path

from crossdock._api import Api, Record, new_id
from crossdock._files.transfer import upload_files
from crossdock._transport import NETWORK_ERRORS
from deploy.lab.chaos.evidence import Call

WORDS = ("first", "second")
"""What the two models answer with."""
_COMMAND = ["python", "{model_dir}/engine.py", "{host}", "{port}"]
_PAUSE = 0.25


class Traffic:
    def __init__(self, api: Api, queues: list[str]) -> None:
        self.calls: list[Call] = []
        self._api = api
        self._models = [_model(api, word) for word in WORDS]
        usual = {"model_id": self._models[0], "replica_count": 2, "engine": {"command": _COMMAND}}
        self._endpoints: list[Record] = [
            api.post("/endpoints", usual | {"id": new_id(), "name": queue, "queue": queue})
            for queue in queues
        ]
        self._over = threading.Event()
        self._callers = [
            threading.Thread(target=self._keep_calling, args=(each,), daemon=True) for each in self._endpoints
        ]

    def serves(self, word: str) -> bool:
        """Whether every endpoint has two replicas of that model, and no others."""
        wanted = [(self._models[WORDS.index(word)], "active")] * 2
        found = (self._api.get("/endpoints/{id}", id=each["id"])["replicas"] for each in self._endpoints)
        return all([(each["model_id"], each["status"]) for each in replicas] == wanted for replicas in found)

    def start(self) -> None:
        for caller in self._callers:
            caller.start()

    def update(self) -> None:
        for each in self._endpoints:
            self._api.patch("/endpoints/{id}", {"model_id": self._models[1]}, id=each["id"])

    def stop(self) -> None:
        self._over.set()
        for caller in self._callers:
            caller.join()

    def delete(self) -> None:
        for each in self._endpoints:
            self._api.delete("/endpoints/{id}", id=each["id"])

    def _keep_calling(self, endpoint: Record) -> None:
        while not self._over.wait(_PAUSE):
            self.calls.append(self._call(endpoint, stream=bool(len(self.calls) % 3)))

    def _call(self, endpoint: Record, *, stream: bool) -> Call:
        """One try, on a connection of its own, so that both routers get some."""
        call = Call(began=time.time(), ended=0, prompt=new_id())
        try:
            answer = self._api.transport.request(
                "POST",
                f"{endpoint['url']}/completions",
                headers={
                    "Authorization": f"Bearer {self._api.credentials.token}",
                    "Content-Type": "application/json",
                    "Connection": "close",
                },
                body=json.dumps(
                    {"model": endpoint["name"], "prompt": call.prompt, "stream": stream}
                ).encode(),
            )
            text = answer.data.decode()
            if answer.status == 200 and (not stream or "[DONE]" in text):
                call.answer = json.loads(text.removeprefix("data: ").partition("\n")[0])["choices"][0]["text"]
            else:
                call.error = f"{answer.status} {text[:300]}"
        except NETWORK_ERRORS as error:
            call.error = repr(error)[:300]
        call.ended = time.time()
        return call


def _model(api: Api, word: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(shutil.copy(Path(__file__).with_name("engine.py"), folder)), Path(folder, "word")]
        paths[1].write_text(word)
        files = [
            {"path": path.name, **file} for path, file in zip(paths, upload_files(api, paths), strict=True)
        ]
    return str(api.post("/models", {"id": new_id(), "name": word, "files": files, "layout": "folder"})["id"])

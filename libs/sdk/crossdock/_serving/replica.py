"""A replica's task: fetch the model, start the engine, say where it listens, and end when it fails.

Its one argument is the plan that serving-manager made, as JSON. Once the model is here nothing waits for the
control plane, so a replica serves through an outage.
"""

from __future__ import annotations

import json
import os
import shlex
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from crossdock._api import Record, default_api
from crossdock._runner import endings, stated_failure
from crossdock._runner.folder import AttemptFolder
from crossdock._serving import encryption, gpu_turn, last_words, placeholders, ports, weights
from crossdock._serving.engine import EngineProcess, warned_by_signal
from crossdock._serving.reporter import Reporter
from crossdock.errors import CrossdockError

_QUICK_TICK = 0.02
"""Between checks while it loads. Until it listens, a check is only a refused connection."""
_TICK = 0.1
_CHECK_PERIOD = 2.0
_PROGRESS_LINE_PERIOD = 30
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
_GPU_REMEDY = (
    "Serve a smaller or quantised model, shorten its context, or ask for a larger share or type of GPU."
)


class EngineFailed(CrossdockError):
    """Its own output may say why."""


class Replica:
    def __init__(self, plan: Record, attempt: AttemptFolder) -> None:
        self._plan = plan
        self._attempt = attempt
        self._api = default_api()
        self._reporter = Reporter(self._api, plan["endpoint"])
        self._serving = False
        self._well_at = self._next_progress_line = 0.0

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_signal)
        self._reporter.report("model")
        pem = self._reporter.certificate()
        fetched = weights.fetch(self._api, self._plan["model"], self._plan["adapters"], self._tell_progress)
        host = os.environ["CROSSDOCK_NODE_ADDRESS"]
        with ExitStack() as held, ExitStack() as turn:
            port = held.enter_context(ports.reserved(host))
            engine_host = encryption.ENGINE_HOST if pem else host
            engine_port = held.enter_context(ports.reserved(engine_host)) if pem else port
            turn.enter_context(gpu_turn.taken(os.environ, _has_gpu_driver(), self._tell_waiting))
            self._reporter.report("engine")
            with self._engine(fetched, engine_host, engine_port) as engine:
                self._load(engine)
                turn.close()
                if pem:
                    encryption.relay(pem, host, port, engine_port)
                self._serve(engine, host, port, pem)

    def _serve(self, engine: EngineProcess, host: str, port: int, pem: str | None) -> None:
        # With a listener a warning brings no signal, so it serves until it is drained or its time is over.
        self._attempt.notice.listen()
        self._serving = True
        self._reporter.report("routing", address={"host": host, "port": port}, key=engine.key, tls=pem)
        _say(f"the engine answers on {host}, port {port}{', over TLS' if pem else ''}")
        self._watch(engine)

    def _on_signal(self, number: int, _frame: object) -> None:
        if not (self._serving and warned_by_signal()) or self._attempt.notice.enforced.is_set():
            sys.exit(128 + number)

    def _tell_progress(self, text: str) -> None:
        self._reporter.report("model", progress=text)
        if time.monotonic() >= self._next_progress_line:
            self._next_progress_line = time.monotonic() + _PROGRESS_LINE_PERIOD
            _say(text)

    def _tell_waiting(self) -> None:
        self._reporter.report("engine", progress="waiting for another replica on its GPU to load")

    @contextmanager
    def _engine(self, fetched: weights.Weights, host: str, port: int) -> Iterator[EngineProcess]:
        values = {"host": host, "port": str(port), "model_dir": fetched.model_dir, "name": self._plan["name"]}
        values |= placeholders.for_hardware(os.environ, _has_gpu_driver())
        values |= placeholders.for_adapters(fetched.ranks())
        command = placeholders.command(self._plan, values, fetched.adapters)
        _say(f"starting the engine: {shlex.join(command)}")
        volumes = set(os.listdir())
        with tempfile.TemporaryDirectory(prefix="engine-", dir=os.getcwd()) as folder:
            fetched.lay_out(folder, self._plan["name"])
            for entry in volumes - set(os.listdir(folder)):
                os.symlink(os.path.abspath(entry), os.path.join(folder, entry))
            engine = EngineProcess(self._plan, command, folder, host, port)
            try:
                yield engine
            except EngineFailed as failed:
                raise self._explained(failed, engine) from None
            finally:
                engine.stop()

    def _explained(self, failed: EngineFailed, engine: EngineProcess) -> CrossdockError:
        """Errors from when it still served were only those of single requests."""
        if ended := engine.ended():
            engine.stop()  # For the rest of its output. What a live one would print as it stops is no cause.
        gave_up = bool(ended and ended.startswith("exited"))
        lines = engine.output.lines(since=self._well_at - _CHECK_PERIOD)
        said = last_words.own_error(lines) or (last_words.last_line(lines) if gave_up else None)
        return CrossdockError(f"{failed.message}: {said}" if said else failed.message, failed.remedy)

    def _load(self, engine: EngineProcess) -> None:
        timeout = self._plan["load_timeout"]
        deadline = time.monotonic() + timeout
        while (status := engine.health()) != 200:
            if time.monotonic() > deadline:
                raise EngineFailed(f"the engine did not pass its health check within {timeout:g} s")
            self._pause(engine, _TICK if status else _QUICK_TICK)
        for name in (self._plan["name"], *self._plan["adapters"]) if self._plan["loads_on_request"] else ():
            # The base of an endpoint that is one adapter has no name that a request could ask for.
            if "+" not in name and not engine.answers_for(name, max(1, deadline - time.monotonic())):
                self._pause(engine, _TICK)  # It logs an error only after it has answered.
                raise EngineFailed(f'the engine did not answer for "{name}"')

    def _watch(self, engine: EngineProcess) -> None:
        timeout = self._plan["unhealthy_timeout"]
        self._well_at = time.monotonic()
        while True:
            self._pause(engine, min(_CHECK_PERIOD, timeout / 2))
            if engine.health() == 200:
                self._well_at = time.monotonic()
            elif time.monotonic() - self._well_at > timeout:
                raise EngineFailed(f"the engine has failed its health check for {timeout:g} s")

    def _pause(self, engine: EngineProcess, seconds: float) -> None:
        """Raises as soon as there is no point in going on."""
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            time.sleep(min(_TICK, seconds))
            if ended := engine.ended():
                killed = "It may have run out of memory: ask for more with --memory."
                raise EngineFailed(f"the engine {ended}", killed if ended.endswith("signal 9") else None)
            if self._reporter.refusal:
                raise self._reporter.refusal


def failure_of(error: CrossdockError) -> Record:
    failed = endings.failure("exit_code", error.message, error.remedy, 1)
    cause = endings.diagnosed(failed, [error.message])["cause"]
    if cause == failed["cause"]:
        return failed
    return endings.failure(cause, f"the GPU ran out of memory, and {error.message}", _GPU_REMEDY, 1)


def _has_gpu_driver() -> bool:
    return any(map(os.path.exists, _GPU_DRIVERS))


def _say(message: str) -> None:
    print(f"crossdock: {message}", flush=True)


def main() -> None:
    attempt = AttemptFolder(os.environ["CROSSDOCK_WORK"])
    try:
        Replica(json.loads(sys.argv[1]), attempt).run()
    except CrossdockError as error:
        stated_failure.state(attempt, failure_of(error))
        sys.exit(f"crossdock: {error}")


if __name__ == "__main__":
    main()

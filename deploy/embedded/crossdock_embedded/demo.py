"""`crossdock demo`: the main job on this one machine."""

import os
import shlex

from crossdock_embedded import stack, tour, welcome
from crossdock_embedded.detaching import Options
from crossdock_embedded.home import Home


def run(home: Home, keep: bool) -> None:
    tour.step("Starting Crossdock, with its own Postgres and NATS")
    os.environ.update(tour.QUIET_HUB | dict(os.environ))
    already_up = home.occupant() is not None
    tour.start(Options(home))
    try:
        tour.step(f"Teaching {tour.BASE_MODEL} four invented facts, as a task")
        task = tour.follow(tour.send_fine_tune("local"))

        tour.step("Serving the tuned model")
        with tour.served(task, "local", keep) as endpoint:
            tour.step("Asking it through the openai client")
            tour.ask(endpoint, os.environ["CROSSDOCK_TOKEN"])

            tour.step("The journey, as one trace")
            tour.print_journey(task)
    finally:
        if not (keep or already_up):
            stack.stop(home)
    where = shlex.quote(str(home.path))
    if keep:
        chat = shlex.join(["crossdock", "endpoint", "chat", endpoint.name, tour.QUESTION])
        print(f"\nIt is still up. Try:\n  source {where}/env\n  {chat}")
        print(f"To stop:\n  crossdock endpoint delete {endpoint.name}\n  crossdock down --home {where}")
        welcome.print_link(home)
    else:
        print(f"\nThe task and its model are kept. To look around:\n  crossdock up --detach --home {where}")

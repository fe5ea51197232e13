from crossdock._cli.journey import print_journey


def span(name, start, end, parent="task", error=None, **attributes):
    return {
        "span_id": name if name == "task" else f"{name} {start}",
        "parent_id": parent,
        "name": name,
        "started_at": f"2026-01-01T00:00:{start:02}Z",
        "ended_at": f"2026-01-01T00:00:{end:02}Z",
        "error": error,
        "attributes": attributes,
    }


def printed(capsys, *spans):
    """Each row with its indent, and without its bar."""
    print_journey({"trace_id": "abc", "spans": [span("task", 0, 40, None), *spans]})
    lines = capsys.readouterr().out.replace("█", "").splitlines()[2:-1]
    return [line[: len(line) - len(line.lstrip())] + " ".join(line.split()) for line in lines]


def test_a_single_attempts_stages_lie_under_the_task_and_sizes_have_units(capsys):
    assert printed(
        capsys,
        span("cluster", 0, 2, cluster="hpc", attempt="1"),
        span("run", 2, 40),
        span("upload", 30, 35, "run 2", model="chat", model_id="f00", bytes="272629760"),
    ) == ["  cluster 0.00s 2.00s hpc", "  run 2.00s 38.00s", "    upload 30.00s 5.00s chat, 260 MiB"]


def test_several_attempts_each_have_a_row_that_says_where_it_ran_and_how_it_ended(capsys):
    assert printed(
        capsys,
        span("cluster", 0, 2, cluster="hpc", attempt="2"),
        span("run", 2, 10, error="preempted"),
        span("admission", 10, 15),
        span("cluster", 15, 16, cluster="k8s", attempt="3"),
        span("run", 16, 40),
    ) == [
        "  attempt 2 0.00s 10.00s hpc, preempted",
        "    cluster 0.00s 2.00s",
        "    run 2.00s 8.00s",
        "  admission 10.00s 5.00s",
        "  attempt 3 15.00s 25.00s k8s",
        "    cluster 15.00s 1.00s",
        "    run 16.00s 24.00s",
    ]

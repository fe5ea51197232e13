"""SlurmBackend on a real Slurm."""

import asyncio
import contextlib
import json
import os
from dataclasses import replace

import psutil
import pytest

from crossdock_launching.backend import Rejected
from crossdock_proto.attempts import Cause, JobState
from crossdock_slurm_submitter.shell import SlurmError
from tests.harness.launches import launch
from tests.harness.waiting import eventually

both_modes = pytest.mark.parametrize("mode", [{}, {"ssh": None}], ids=["ssh", "local"])

HELD = {"sbatch": {"hold": True}}
SLEEP = "import time; print('started', flush=True); time.sleep(300)"
REPORT = """
import json, os
token = os.environ["CROSSDOCK_TOKEN_FILE"]
print(json.dumps({"env": dict(os.environ), "token": open(token).read(), "mode": os.stat(token).st_mode & 0o777}))
"""
SAVE_ON_SIGTERM = """
import signal, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print("started", flush=True)
signal.sigwait([signal.SIGTERM])
time.sleep(0.5)
print("saved")
"""
AWKWARD = 'it\'s "$(touch x)" `id` \\ # é\r\n#SBATCH --hold\n#PBS -h\n'


@both_modes
async def test_a_job_gets_its_shape_its_variables_and_its_token(bench, mode, monkeypatch):
    monkeypatch.setenv("CROSSDOCK_DATABASE_URL", "postgresql://secret")
    backend = bench.backend(**mode)
    made = launch(
        REPORT,
        env={"AWKWARD": AWKWARD},
        queue={"gpu": 0.5, "cpu": 2, "memory": "6Gi"},
        target={"sbatch": {"partition": "gpu", "gres": "shard:2", "comment": "{{user}}"}},
        user='a "b" \\ #c\n--hold',
        time_limit=3600,
    )
    submitted = await backend.submit(made)
    assert [job.id for job in await backend.observe()] == [submitted.job]
    job = await bench.seen(backend, made)

    report = json.loads(bench.log(made))
    env = report["env"]
    assert (report["token"], report["mode"]) == (made.assignment.token, 0o600)
    assert made.assignment.token not in submitted.rendered + json.dumps(env)
    assert env["AWKWARD"] == AWKWARD
    assert "CROSSDOCK_DATABASE_URL" not in env
    assert (env["SLURM_SHARDS_ON_NODE"], env["SLURM_CPUS_PER_TASK"], env["SLURM_MEM_PER_NODE"]) == (
        "2",
        "2",
        "6144",
    )
    assert "#SBATCH --gres=shard:2" in env["CROSSDOCK_PREAMBLE"].splitlines()
    assert env["CROSSDOCK_CACHE"] == f"{bench.workdir}/cache/research"
    record = bench.lab.run("scontrol", "show", "job", job.id)
    for fact in ("Requeue=0", "TimeLimit=01:04:00", 'Comment=a "b" \\ #c --hold'):
        assert fact in record

    await backend.remove(job.attempt_id, [job])
    assert os.listdir(bench.workdir / "jobs") == []
    assert await backend.observe() == []


async def test_a_template_runs_around_a_task_with_gpus_of_its_own(bench):
    template = (
        "#!/bin/bash\n#SBATCH -p gpu --gres=shard:2\nexport FROM=${SLURM_JOB_PARTITION}-{{gpus}}\n{{command}}"
    )
    made = launch(REPORT, queue={"gpu": 0.5}, task={"gpu": 1}, target={"template": template})
    backend = bench.backend()
    await backend.submit(made)
    await bench.seen(backend, made)
    env = json.loads(bench.log(made))["env"]
    assert (env["FROM"], env["SLURM_GPUS_ON_NODE"], env.get("SLURM_SHARDS_ON_NODE")) == ("gpu-1", "1", None)


async def test_a_task_with_no_gpu_sees_none(bench):
    backend, made = bench.backend(), launch(REPORT, env={"CUDA_VISIBLE_DEVICES": "0,1"})
    await backend.submit(made)
    await bench.seen(backend, made)
    assert json.loads(bench.log(made))["env"]["CUDA_VISIBLE_DEVICES"] == ""


async def test_a_task_may_have_all_the_time_that_its_partition_allows(bench):
    backend, made = bench.backend(), launch(time_limit=86400, target={"sbatch": {"time": "1-0"}})
    await backend.submit(made)
    job = await bench.seen(backend, made, lambda job: job.doomed or job.state is JobState.ENDED)
    assert (job.doomed, job.details.state, job.details.time_limit) == (None, "COMPLETED", 86400)


@pytest.mark.parametrize("template", ["{{command}}", "env WRAPPED=1 {{command}}\necho after"])
@pytest.mark.parametrize("how", [[], ["--batch", "--signal=TERM"]], ids=["cancelled", "warned"])
async def test_slurms_sigterm_reaches_the_runner_and_leaves_it_time(bench, template, how):
    backend, made = bench.backend(), launch(SAVE_ON_SIGTERM, target={"template": template})
    submitted = await backend.submit(made)
    await eventually(lambda: bench.log(made))
    bench.lab.run("scancel", *how, submitted.job)
    await bench.seen(backend, made)
    assert "saved" in bench.log(made).splitlines()


@both_modes
async def test_cancelling_ends_the_whole_process_tree(bench, mode):
    backend = bench.backend(**mode)
    made = launch(
        "import subprocess; p = subprocess.Popen(['sleep', '300']); print(p.pid, flush=True); p.wait()"
    )
    await backend.submit(made)
    child = psutil.Process(int(await eventually(lambda: bench.log(made))))
    await backend.cancel(await bench.seen(backend, made, lambda job: job.state is JobState.RUNNING))
    job = await bench.seen(backend, made)
    await eventually(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE, timeout=5)
    await backend.cancel(job)
    failure = await backend.explain(made.assignment, job)
    assert "cancelled in Slurm" in failure.message
    assert failure.last_lines[0] == str(child.pid)


async def test_cancelling_spares_another_job_that_has_the_id(bench):
    backend = bench.backend()
    await backend.submit(launch(target=HELD))
    (job,) = await backend.observe()
    await backend.cancel(replace(job, attempt_id="0" * 32))
    assert [(job.state, job.reason) for job in await backend.observe()] == [(JobState.WAITING, "JobHeldUser")]
    await backend.cancel(job)
    assert [job.state for job in await backend.observe()] == [JobState.ENDED]


@both_modes
@pytest.mark.parametrize(
    ("fields", "words", "remedy"),
    [
        ({"target": {"sbatch": {"partition": "nope"}}}, "invalid partition specified: nope", "sinfo"),
        ({"task": {"gpu": 3}}, "node configuration is not available", "Ask for less"),
        ({"target": {"sbatch": {"partitoin": "gpu"}}}, "unrecognized option", "set-up file"),
        ({"target": {"sbatch": {"time": "banana"}}}, "Invalid --time", "set-up file"),
    ],
)
async def test_a_refusal_has_slurms_words_and_a_remedy(bench, mode, fields, words, remedy):
    with pytest.raises(Rejected, match=words) as refused:
        await bench.backend(**mode).submit(launch(**fields))
    assert refused.value.failure.cause is Cause.REJECTED
    assert remedy in refused.value.failure.remedy
    assert refused.value.rendered.startswith("#!/bin/bash")


@pytest.mark.parametrize("fields", [{"task": {"cpu": 100}}, {"time_limit": 86400}])
async def test_a_job_that_can_never_start_is_doomed(bench, fields):
    backend, made = bench.backend(), launch(**fields)
    await backend.submit(made)
    job = await bench.seen(backend, made, lambda job: job.doomed)
    assert f"than one job may have ({job.reason})" in job.doomed.message


async def test_a_workdir_that_cannot_be_written_is_named(bench):
    bench.workdir.mkdir(mode=0o755)
    with pytest.raises(Rejected, match="Permission denied") as refused:
        await bench.backend().submit(launch())
    assert refused.value.failure.cause is Cause.RUNNER
    assert "workdir" in refused.value.failure.remedy


async def test_a_node_with_no_python_is_named(bench):
    backend, made = bench.backend(), replace(launch(), command=["python2.1", "-c", "pass"])
    await backend.submit(made)
    failure = await backend.explain(made.assignment, await bench.seen(backend, made))
    assert failure.cause is Cause.RUNNER
    assert "python2.1: not found" in failure.last_lines[-1]


async def test_a_job_that_uses_too_much_memory_is_told_its_limit(bench):
    backend, made = bench.backend(), launch("held = b'x' * 200_000_000; " + SLEEP, task={"memory": "50Mi"})
    await backend.submit(made)
    failure = await backend.explain(made.assignment, await bench.seen(backend, made))
    assert (failure.cause, failure.message) == (
        Cause.OUT_OF_MEMORY,
        "the job used more than its 50Mi of memory",
    )


@pytest.mark.slow
async def test_a_preempted_job_is_not_run_again(bench):
    backend, made = bench.backend(), launch(SLEEP, target={"sbatch": {"nodelist": "node2"}})
    await backend.submit(made)
    await eventually(lambda: bench.log(made))
    await backend.submit(
        launch(task={"cpu": 32}, target={"sbatch": {"partition": "urgent", "nodelist": "node2"}})
    )
    failure = await backend.explain(made.assignment, await bench.seen(backend, made))
    assert (failure.cause, failure.last_lines[0]) == (Cause.PREEMPTED, "started")


@pytest.mark.slow
async def test_a_job_that_runs_out_of_time_is_told_its_limit(bench):
    backend, made = bench.backend(), launch(SLEEP, target={"sbatch": {"time": "1:00"}})
    await backend.submit(made)
    failure = await backend.explain(made.assignment, await bench.seen(backend, made, timeout=150))
    assert (failure.cause, failure.message) == (
        Cause.TIME_LIMIT,
        "Slurm ended the job at its time limit of 1m",
    )


@pytest.mark.slow
async def test_a_lost_node_is_named(bench):
    backend, made = bench.backend(), launch(SLEEP, target={"sbatch": {"nodelist": "node2"}})
    await backend.submit(made)
    await eventually(lambda: bench.log(made))
    bench.lab.run("scontrol", "update", "nodename=node2", "state=down", "reason=test")
    try:
        failure = await backend.explain(made.assignment, await bench.seen(backend, made))
    finally:
        # Refused if the node has come back by itself.
        with contextlib.suppress(RuntimeError):
            bench.lab.run("scontrol", "update", "nodename=node2", "state=resume")
    await eventually(lambda: bench.lab.run("sinfo", "-h", "-p", "cpu", "-n", "node2", "-o", "%t") == "idle\n")
    assert (failure.cause, failure.message) == (
        Cause.NODE_LOST,
        "the job's node node2 failed (Slurm: NODE_FAIL)",
    )


async def test_a_new_submitter_cleans_up_after_a_job_that_slurm_has_purged(bench, wrappers):
    made = launch(
        "import os; os.makedirs('work/sealed/in'); os.chmod('work/sealed', 0o500); print('last words')"
    )
    first = bench.backend()
    submitted = await first.submit(made)
    await bench.seen(first, made)
    # Slurm purges a job only after five minutes.
    wrappers.wrap("squeue", 'exec "$real" "$@" --name=none')
    second = bench.backend(command_env=wrappers.env)
    (job,) = await second.observe()
    assert (job.id, job.state) == (submitted.job, JobState.ENDED)
    for known in (job, None):
        assert (await second.explain(made.assignment, known)).last_lines == ["last words"]
    await second.remove(job.attempt_id, [job])
    assert os.listdir(bench.workdir / "jobs") == []


async def test_what_a_failed_submit_left_is_removed_after_a_day(bench, wrappers):
    wrappers.wrap("sbatch", "exit 1")
    old, new = launch(), launch()
    for made in (old, new):
        with pytest.raises(SlurmError):
            await bench.backend(command_env=wrappers.env).submit(made)
    os.utime(bench.workdir / "jobs" / bench.site.job_name(old.assignment.attempt_id), (0, 0))
    assert await bench.backend().observe() == []
    assert os.listdir(bench.workdir / "jobs") == [bench.site.job_name(new.assignment.attempt_id)]


async def test_many_jobs_at_once_cost_one_query(bench, wrappers):
    wrappers.wrap("squeue", 'echo asked >>"$here/queries"; exec "$real" "$@"')
    backend = bench.backend(command_env=wrappers.env)
    submitted = await asyncio.gather(*(backend.submit(launch(target=HELD)) for _ in range(25)))
    assert sorted(job.id for job in await backend.observe()) == sorted(each.job for each in submitted)
    assert wrappers.notes("queries") == ["asked"]


@both_modes
async def test_a_submit_that_times_out_is_no_refusal_and_its_job_is_found(bench, wrappers, mode):
    wrappers.wrap("sbatch", '"$real" "$@"; echo $$ >"$here/pid"; exec sleep 60')
    backend = bench.backend(**mode, command_env=bench.lab.env | wrappers.env, command_timeout=2)
    made = launch(target=HELD)
    with pytest.raises(SlurmError, match="sbatch timed out after 2s"):
        await backend.submit(made)
    assert [job.attempt_id for job in await backend.observe()] == [made.assignment.attempt_id]
    await eventually(lambda: not psutil.pid_exists(int(wrappers.notes("pid")[0])), timeout=10)


@both_modes
async def test_a_controller_that_is_down_is_an_error_and_no_refusal(bench, wrappers, mode):
    real = (bench.lab.home.parent / "slurm.conf").read_text()
    unused_port = bench.lab.port + 9
    conf = wrappers.folder / "slurm.conf"
    conf.write_text(real.replace(f"Port={bench.lab.port + 1}", f"Port={unused_port}") + "MessageTimeout=1\n")
    backend = bench.backend(**mode, command_env={"SLURM_CONF": str(conf)})
    for error in await asyncio.gather(backend.observe(), backend.submit(launch()), return_exceptions=True):
        assert isinstance(error, SlurmError)
        assert "Unable to contact slurm controller" in str(error)


async def test_a_machine_without_slurm_is_told_so(bench, tmp_path):
    for program in ("env", "sed", "id"):
        (tmp_path / program).symlink_to(f"/usr/bin/{program}")
    with pytest.raises(SlurmError, match=r"squeue was not found.*command_env"):
        await bench.backend(ssh=None, command_env={"PATH": str(tmp_path)}).observe()

"""The SSH connection to a real sshd."""

import asyncio
import subprocess

import pytest

from crossdock_proto.slurm import Ssh
from crossdock_slurm_submitter import commands
from crossdock_slurm_submitter.shell import SlurmError
from crossdock_slurm_submitter.ssh import SshShell
from tests.harness.waiting import eventually


def new_key(folder, kind="ed25519"):
    path = folder / kind
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", "", "-f", path], check=True)
    return path


def connecting(bench, **ssh):
    return bench.backend(ssh=bench.lab.ssh | {name: str(value) for name, value in ssh.items()})


@pytest.mark.parametrize("content", [None, "", "# nothing yet\n"])
async def test_an_unknown_host_key_is_refused(bench, tmp_path, content):
    if content is not None:
        (tmp_path / "hosts").write_text(content)
    with pytest.raises(SlurmError, match=r"host key of 127\.0\.0\.1:\d+ is unknown.*ssh-keyscan"):
        await connecting(bench, known_hosts_file=tmp_path / "hosts").observe()


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa"])
async def test_a_changed_host_key_is_refused_until_the_file_is_mended(bench, tmp_path, kind):
    hosts = tmp_path / "hosts"
    hosts.write_text(
        f"[127.0.0.1]:{bench.lab.port} " + new_key(tmp_path, kind).with_suffix(".pub").read_text()
    )
    backend = connecting(bench, known_hosts_file=hosts)
    with pytest.raises(SlurmError, match="has changed"):
        await backend.observe()
    hosts.write_text("\ufeff" + bench.lab.known_hosts_file.read_text().replace("\n", "\r\n"))
    assert await backend.observe() == []


async def test_a_refused_login_is_not_tried_again_at_once(bench, tmp_path):
    key = new_key(tmp_path)
    backend = connecting(bench, key_file=key)
    with pytest.raises(SlurmError, match="refused the SSH login"):
        await backend.observe()
    key.write_bytes(bench.lab.key_file.read_bytes())
    with pytest.raises(SlurmError, match="refused the SSH login"):
        await backend.observe()


async def test_a_missing_key_or_a_closed_port_names_the_setting(bench, tmp_path):
    with pytest.raises(SlurmError, match=r"ssh\.key_file"):
        await connecting(bench, key_file=tmp_path / "absent").observe()
    with pytest.raises(SlurmError, match=r"cannot connect.*ssh\.port"):
        await connecting(bench, port=bench.lab.port + 9).observe()


@pytest.fixture
async def shell(slurm_lab):
    made = SshShell(Ssh.model_validate(slurm_lab.ssh))
    yield made
    await made.close()


async def test_one_connection_serves_until_it_is_lost(shell):
    async def connection():
        return (await shell.run("echo $SSH_CONNECTION")).stdout

    first = await connection()
    assert await connection() == first
    with pytest.raises(SlurmError, match="SSH connection"):
        # The parent is this connection's own sshd.
        await shell.run("kill $PPID; sleep 1")
    assert await connection() not in (first, "")


async def test_more_commands_than_sshd_allows_a_connection_still_run(shell, wrappers):
    here = wrappers.folder
    program = (
        f"echo in >>{here}/arrived; until [ -e {here}/go ] || [ ! -d {here} ]; do sleep 0.1; done; echo out"
    )
    running = asyncio.gather(*(shell.run(program) for _ in range(12)))
    await eventually(lambda: running.done() or len(wrappers.notes("arrived")) == 12)
    (here / "go").touch()
    assert [output.stdout for output in await running] == ["out\n"] * 12


def test_a_login_scripts_slurm_variables_are_dropped():
    env = {"PATH": "/usr/bin:/bin", "SQUEUE_PARTITION": "mine", "SBATCH_GRES": "gpu:8"}
    program = commands.framed('echo "$SQUEUE_PARTITION$SBATCH_GRES$SBATCH_QOS"', {"SBATCH_QOS": "kept"})
    done = subprocess.run(["sh", "-s"], input=program, env=env, capture_output=True, text=True)
    assert done.stdout == f"{commands.BEGIN}\nkept\n"

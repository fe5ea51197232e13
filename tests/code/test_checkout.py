import asyncio
import os
import shutil

import asyncssh
import pytest

from crossdock._code.checkout import clone, pin
from crossdock.errors import Forbidden, Invalid, NotFound
from tests.harness.packages import commit_files, git, serving_git, write_files


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A node whose git would store any credential that it used."""
    home = write_files(tmp_path / "home", {".gitconfig": "[credential]\nhelper = store\n"})
    monkeypatch.setenv("HOME", str(home))
    return home


def add_submodule(repository, url, commit):
    write_files(repository, {".gitmodules": f'[submodule "lib"]\npath = lib\nurl = {url}\n'})
    git(repository, "add", ".gitmodules")
    git(repository, "update-index", "--add", "--cacheinfo", f"160000,{commit},lib")
    git(repository, "commit", "--quiet", "--message=Add a submodule")


def test_a_branch_a_tag_or_a_commit_is_checked_out(git_server, tmp_path):
    repository = git_server.folder / "app"
    commits = {"old": git_server.commit("app", {"which": "old"})}
    git(repository, "tag", "--annotate", "--message=One", "v1")
    git(repository, "switch", "--quiet", "--create", "try/it")
    commits["branch"] = git_server.commit("app", {"which": "branch"})
    git(repository, "switch", "--quiet", "main")
    commits["main"] = git_server.commit("app", {"which": "main"})
    cases = [
        ({}, "main"),
        ({"branch": "try/it"}, "branch"),
        ({"tag": "v1"}, "old"),
        ({"branch": "main", "commit": commits["old"]}, "old"),
        ({"commit": commits["branch"][:8].upper()}, "branch"),
    ]
    for number, (code, which) in enumerate(cases):
        folder = tmp_path / str(number)
        assert (
            clone({"repository": git_server.url("app"), **code}, folder, git_server.token, print)
            == commits[which]
        )
        assert (folder / "which").read_text() == which


@pytest.mark.parametrize("user", ["", "deploy:"])
def test_a_credential_opens_submodules_and_is_left_nowhere(git_server, tmp_path, monkeypatch, user):
    git_server.token = "a$(b)'c\"d %s\\n"
    git_server.commit("app", {})
    add_submodule(git_server.folder / "app", "../lib", git_server.commit("lib", {"lib.py": "library"}))
    noting = f'#!/bin/sh\necho "$@" >> {tmp_path}/commands\nexec {shutil.which("git")} "$@"\n'
    (write_files(tmp_path / "bin", {"git": noting}) / "git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    log = []

    clone(
        {"repository": git_server.url("app")}, tmp_path / "node", user + git_server.token + "\r\n", log.append
    )

    assert (tmp_path / "node/lib/lib.py").read_text() == "library"
    assert set(git_server.logins) == {(user or "x-access-token:") + git_server.token}
    assert "fetch" in (tmp_path / "commands").read_text()
    assert not any(git_server.token in line for line in log)
    assert not any(git_server.token.encode() in p.read_bytes() for p in tmp_path.rglob("*") if p.is_file())
    assert not (tmp_path / "home/.git-credentials").exists()


@pytest.mark.parametrize("way", ["submodule", "redirect"])
def test_a_credential_is_not_offered_to_another_server(git_server, tmp_path, way):
    git_server.commit("app", {})
    with serving_git(tmp_path / "other") as other:
        add_submodule(git_server.folder / "app", other.url("app"), other.commit("app", {}))
        git_server.moved_to = other.address if way == "redirect" else None
        with pytest.raises(Forbidden):
            clone({"repository": git_server.url("app")}, tmp_path / "node", git_server.token, print)
        assert other.logins == []


@pytest.mark.parametrize("credential", [None, "wrong"])
def test_a_refused_clone_says_to_name_a_secret_and_never_prompts(
    git_server, tmp_path, monkeypatch, credential
):
    git_server.commit("app", {})
    (write_files(tmp_path, {"ask": f"#!/bin/sh\ntouch {tmp_path}/asked\n"}) / "ask").chmod(0o755)
    monkeypatch.setenv("GIT_ASKPASS", str(tmp_path / "ask"))
    with pytest.raises(Forbidden, match="team secret"):
        clone({"repository": git_server.url("app")}, tmp_path / "node", credential, print)
    assert pin(git_server.url("app"), "main") is None
    assert not (tmp_path / "asked").exists()


@pytest.mark.parametrize("code", [{"branch": "nope"}, {"tag": "nope"}, {"commit": "a" * 40}])
def test_what_was_never_pushed_is_named(git_server, tmp_path, code):
    git_server.commit("app", {})
    with pytest.raises(NotFound, match=next(iter(code.values()))):
        clone({"repository": git_server.url("app"), **code}, tmp_path / "node", git_server.token, print)


@pytest.mark.parametrize(
    "code",
    [
        {"repository": "--upload-pack=touch x"},
        {"repository": "ext::sh -c touch% x"},
        {"repository": "ssh://-oProxyCommand=touch%20x/a"},
        {"repository": "https://me:s3cret@127.0.0.1/a"},
        {"repository": "/a\nb"},
        {"branch": "--upload-pack=touch x"},
        {"branch": "main:refs/heads/x"},
        {"tag": "-x"},
        {"commit": "--all"},
    ],
)
def test_urls_and_refs_that_git_would_read_as_more_are_refused(tmp_path, code):
    with pytest.raises(Invalid) as refusal:
        clone({"repository": str(tmp_path), **code}, tmp_path / "node", None, print)
    assert "s3cret" not in str(refusal.value)
    assert not (tmp_path / "node").exists()


def test_a_branch_is_pinned_to_its_commit(tmp_path):
    first = commit_files(tmp_path / "app", {})
    git(tmp_path / "app", "branch", "a/refs/heads/main")
    second = commit_files(tmp_path / "app", {"a": ""})
    url = (tmp_path / "app").as_uri()
    assert [pin(url, name) for name in ("main", None, "a/refs/heads/main", "nope")] == [
        second,
        second,
        first,
        None,
    ]


@pytest.mark.skipif(not shutil.which("ssh"), reason="this machine has no ssh client")
async def test_an_ssh_key_opens_a_repository(tmp_path, monkeypatch):
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    commit = commit_files(tmp_path / "app", {"a": "a"})
    host_key, key, other_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(3))

    async def feed(session, process):
        while data := await session.stdin.read(65536):
            process.stdin.write(data)
        process.stdin.close()

    async def upload_pack(session):
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            "git", "upload-pack", tmp_path / "app", stdin=pipe, stdout=pipe
        )
        feeding = asyncio.create_task(feed(session, process))
        while data := await process.stdout.read(65536):
            session.stdout.write(data)
        feeding.cancel()
        session.exit(await process.wait())

    async with asyncssh.listen(
        "127.0.0.1",
        server_host_keys=[host_key],
        authorized_client_keys=asyncssh.import_authorized_keys(key.export_public_key().decode()),
        process_factory=upload_pack,
        encoding=None,
    ) as server:
        code = {"repository": f"ssh://git@127.0.0.1:{server.get_port()}/app"}
        pasted = key.export_private_key().decode().strip().replace("\n", "\r\n")
        assert await asyncio.to_thread(clone, code, tmp_path / "node", pasted, print) == commit
        with pytest.raises(Forbidden):
            await asyncio.to_thread(
                clone, code, tmp_path / "no", other_key.export_private_key().decode(), print
            )
        with pytest.raises(Invalid, match="an SSH URL takes a private key"):
            clone(code, tmp_path / "token", "a-token", print)

"""Code from a git URL: pinned on the user's machine, cloned on the node or, for one with no network, at staging."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crossdock._code import git
from crossdock._relay.staged import Staged
from crossdock.errors import CrossdockError, Forbidden, Invalid, NotFound, Unavailable

PIN_SECONDS = 5

_HOST = r"(?P<host>\w[\w.-]*|\[[0-9A-Fa-f:.]+\])"
_HTTP = re.compile(rf"(https?://{_HOST}(?::\d+)?)(?:/.*)?")
_SSH = (
    re.compile(rf"ssh://(?:\w[\w.+-]*@)?{_HOST}(?::\d+)?/.*"),
    re.compile(rf"(?:\w[\w.+-]*@)?{_HOST}:(?![:-]|//).+"),
)
_ANONYMOUS = re.compile(rf"git://{_HOST}(?::\d+)?/.*")
_LOCAL = re.compile(r"(?:file://)?/.*")
_BAD_REF = re.compile(r"^[-/]|[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{")
_REFUSED = re.compile(r"Authentication failed|could not read Username|Permission denied|error: 40[13]")
_MISSING = re.compile(r"couldn't find remote ref|not found|does not appear to be a git repository")
# printf is built into the shell, so the credential is never an argument of a process.
_HELPER = (
    '!f() { test "$1" != get || '
    'printf "username=%s\\npassword=%s\\n" "$CROSSDOCK_GIT_USER" "$CROSSDOCK_GIT_PASSWORD"; }; f'
)


@dataclass
class _Git:
    folder: Path
    settings: list[str]
    variables: dict[str, str]

    def run(self, *arguments: str) -> str:
        result = subprocess.run(
            ["git", *(word for setting in self.settings for word in ("-c", setting)), *arguments],
            cwd=self.folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if result.returncode == 0:
            return result.stdout.strip()
        said = result.stderr.strip()
        if password := self.variables.get("CROSSDOCK_GIT_PASSWORD"):
            said = said.replace(password, "***")
        raise _failure(arguments[0], said[-2000:])


def clone(code: dict[str, Any], destination: Path, credential: str | None, log: Callable[[str], None]) -> str:
    """Check out `commit`, else `tag`, else `branch`, else the default branch, and return the commit."""
    if (staged := Staged.of_this_node()) and (cloned := staged.read("code")):
        shutil.copytree(staged.code, destination, symlinks=True, dirs_exist_ok=True)
        return str(cloned["commit"])
    url, commit = _checked_url(code.get("repository") or ""), code.get("commit")
    ref = _ref(code.get("branch"), code.get("tag"))
    if commit and not re.fullmatch(r"[0-9a-fA-F]{4,64}", commit):
        raise Invalid(f"{commit!r} is not a commit", "Give its hexadecimal id, or name a branch or a tag.")
    if not shutil.which("git"):
        raise Unavailable(
            "the node has no git", "Add git to the image or node, or send the task from a working tree."
        )
    destination.mkdir(parents=True, exist_ok=True)
    log(f"Cloning {url} at {commit or code.get('tag') or code.get('branch') or 'its default branch'}")
    with tempfile.TemporaryDirectory(prefix="crossdock-") as private:
        session = _Git(destination, _settings(url), git.variables())
        _authenticate(session, url, (credential or "").lstrip("\ufeff").strip(), Path(private))
        session.run("init", "--quiet")
        session.run("remote", "add", "--", "origin", url)
        found = _fetch_commit(session, commit, ref) if commit else _fetch(session, ref)
        session.run("checkout", "--quiet", "--detach", found)
        if (destination / ".gitmodules").exists():
            log("Cloning its submodules")
            session.run("submodule", "--quiet", "update", "--init", "--recursive")
        if code.get("apply_diff") and code.get("diff"):
            log("Applying its uncommitted changes")
            _apply(session, code["diff"], Path(private, "changes.diff"))
        return found


def _apply(session: _Git, diff: str, file: Path) -> None:
    # git will not add first lines to a file that is missing.
    for name in re.findall(r"^--- a/([\w-][\w.-]*)\n\+\+\+ b/\1\n@@ -0,0 ", diff, re.MULTILINE):
        if not os.path.lexists(session.folder / name):
            (session.folder / name).touch()
    file.write_bytes((diff if diff.endswith("\n") else diff + "\n").encode())
    try:
        session.run("apply", "--unidiff-zero", "--whitespace=nowarn", str(file))
    except CrossdockError as error:
        raise Invalid(
            f"the task's uncommitted changes do not fit its commit: {error.message}",
            "Commit and push them, and send the task again.",
        ) from None


def pin(repository: str, branch: str | None) -> str | None:
    """The branch's commit, if the user's own git can learn it within a few seconds and without a prompt."""
    with suppress(Invalid, OSError):
        ref = _ref(branch, None)
        with subprocess.Popen(
            ["git", "ls-remote", "--", _checked_url(repository), ref],
            env=git.variables(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # With no terminal, ssh cannot ask for a passphrase.
        ) as process:
            try:
                listing = process.communicate(timeout=PIN_SECONDS)[0].decode(errors="replace")
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                return None
        return next((line.split()[0] for line in listing.splitlines() if line.endswith("\t" + ref)), None)
    return None


def _checked_url(url: str) -> str:
    if git.without_credentials(url) != url:
        raise Invalid("the repository's URL holds a credential", "Store it as a team secret and name that.")
    if url.isprintable() and any(form.fullmatch(url) for form in (_HTTP, *_SSH, _ANONYMOUS, _LOCAL)):
        return url
    raise Invalid(
        f"{url!r} is not a repository's URL",
        "Write it as https://HOST/PATH, ssh://USER@HOST/PATH, USER@HOST:PATH or an absolute path.",
    )


def _ref(branch: str | None, tag: str | None) -> str:
    name = tag or branch
    if name and _BAD_REF.search(name):
        raise Invalid(f"{name!r} is not a name that git allows", "Check the branch or tag.")
    return f"refs/tags/{tag}" if tag else f"refs/heads/{branch}" if branch else "HEAD"


def _settings(url: str) -> list[str]:
    # Only a repository that is itself on the node's disk may have submodules there.
    protocols = ["http", "https", "ssh", "git", *(["file"] if _LOCAL.fullmatch(url) else [])]
    return [
        "protocol.allow=never",
        *(f"protocol.{name}.allow=always" for name in protocols),
        "core.autocrlf=false",
        "http.lowSpeedLimit=1",
        "http.lowSpeedTime=300",
    ]


def _authenticate(session: _Git, url: str, credential: str, private: Path) -> None:
    """Offer the credential to the repository's own host only: a submodule or a redirect may lead elsewhere."""
    http, ssh = _HTTP.fullmatch(url), _SSH[0].fullmatch(url) or _SSH[1].fullmatch(url)
    is_key = "PRIVATE KEY-----" in credential
    ssh_command = session.variables.get("GIT_SSH_COMMAND", "ssh")
    if is_key and ssh:
        ssh_command = "ssh -F " + shlex.quote(str(_ssh_config(ssh["host"], credential, private)))
    elif credential and http and credential.isprintable() and not is_key:
        user, password = credential.split(":", 1) if ":" in credential else ("x-access-token", credential)
        session.variables.update(CROSSDOCK_GIT_USER=user, CROSSDOCK_GIT_PASSWORD=password)
        # The empty helper drops the node's own, which would store the credential.
        session.settings += ["credential.helper=", f"credential.{http[1]}.helper={_HELPER}"]
    elif credential and (http or ssh):
        raise Invalid(
            f"the secret does not suit {url}",
            "An https URL takes a token or user:password on one line; an SSH URL takes a private key.",
        )
    session.variables["GIT_SSH_COMMAND"] = ssh_command + " -o BatchMode=yes -o ConnectTimeout=30"


def _ssh_config(host: str, key: str, private: Path) -> Path:
    (private / "key").touch(0o600)
    (private / "key").write_text("".join(line.strip() + "\n" for line in key.splitlines()))
    # A new host's key is noted in the first file. A host that the node knows must match.
    (private / "config").write_text(
        f'Host {host.strip("[]")}\n IdentityFile "{private}/key"\n IdentitiesOnly yes\n'
        "Host *\n Include ~/.ssh/config /etc/ssh/ssh_config\n"
        f'Host *\n StrictHostKeyChecking accept-new\n UserKnownHostsFile "{private}/hosts" ~/.ssh/known_hosts\n'
    )
    return private / "config"


def _fetch(session: _Git, ref: str) -> str:
    try:
        session.run("fetch", "--quiet", "--depth=1", "--", "origin", ref)
    except Unavailable as error:
        if "shallow" not in error.message:
            raise
        session.run("fetch", "--quiet", "--", "origin", ref)
    return session.run("rev-parse", "--verify", "FETCH_HEAD^{commit}")


def _fetch_commit(session: _Git, commit: str, ref: str) -> str:
    """Only a whole id can be asked for by itself, and not of every server."""
    if len(commit) in (40, 64):
        with suppress(NotFound, Unavailable):
            return _fetch(session, commit.lower())
    session.run("fetch", "--quiet", "--tags", "origin")
    try:
        return session.run("rev-parse", "--verify", commit + "^{commit}")
    except CrossdockError:
        raise NotFound(
            f"the repository has no commit {commit}", f"Push it, or clear the task's commit to run {ref}."
        ) from None


def _failure(step: str, said: str) -> CrossdockError:
    message = f"git {step} failed: {said.rstrip('.')}"
    if _REFUSED.search(said):
        return Forbidden(
            message, "Name a team secret that can read it: a token, user:password or an SSH private key."
        )
    if _MISSING.search(said):
        return NotFound(message, "Check the URL and the branch or tag, and that it has been pushed.")
    return Unavailable(message, "Check that the node can reach the repository, or send a working tree.")

import io
import json
import os
import shutil
import tarfile

import pytest

from crossdock._code.snapshot import DIFF_LIMIT, capture, describe, unpack
from crossdock.errors import Invalid
from crossdock_proto.code import Code
from tests.harness.packages import commit_files, git, write_files


def contents(folder):
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (folder / parent / name for name in (*folders, *names) if name != ".git"):
            name = path.relative_to(folder).as_posix()
            if path.is_symlink():
                found[name] = ("link", os.readlink(path))
            elif path.is_file():
                found[name] = ("program" if path.stat().st_mode & 0o100 else "file", path.read_bytes())
    return found


@pytest.fixture
def project(tmp_path):
    return write_files(tmp_path / "project", {})


@pytest.fixture
def send(tmp_path):
    def send(working_dir, script=None):
        with capture(working_dir, script) as snapshot:
            unpack(snapshot.archive, tmp_path / "node")
        assert not snapshot.archive.exists()
        Code.model_validate_json(json.dumps(snapshot.code))
        return contents(tmp_path / "node")

    return send


def test_the_working_tree_arrives_byte_for_byte(project, send, tmp_path):
    tracked = ["staged", "unstaged", "both", "deleted", "removed", "forced.log", "was-folder/x", "was-file"]
    commit_files(project, dict.fromkeys(tracked, "old"))
    commit_files(
        project, {".gitignore": "*.log\ndata/\n", ".gitattributes": "* text=auto\nboth export-ignore\n"}
    )
    write_files(project, {"staged": "new", "both": "staged"})
    git(project, "add", "staged", "both")
    git(project, "rm", "--quiet", "removed")
    (project / "deleted").unlink()
    (project / "was-file").unlink()
    shutil.rmtree(project / "was-folder")
    (project / "was-folder").symlink_to(write_files(tmp_path / "elsewhere", {"x": "private"}))
    odd = [
        "a b",
        'q"uote',
        "new\nline",
        "-dash",
        "caf\u00e9",
        os.fsdecode(b"\xff"),
        "back\\slash",
        "d/" * 90 + "f",
    ]
    write_files(project, {"unstaged": "new", "both": "newer", "was-file/x": "x", **dict.fromkeys(odd, "odd")})
    write_files(project, {"crlf.py": b"a\r\nb\r\n", "binary": bytes(range(256)), "empty": "", "run.sh": "#!"})
    (project / "run.sh").chmod(0o755)
    (project / "link").symlink_to("run.sh")
    (project / "dangling").symlink_to("/nowhere")
    (project / "outputs").mkdir()
    os.mkfifo(project / "pipe")
    expected = contents(project)
    write_files(project, {"train.log": "ignored", "data/big": "ignored"})

    assert send(project) == expected
    assert (tmp_path / "node/outputs").is_dir()


def test_submodules_and_nested_repositories_arrive_as_they_are(project, send, tmp_path):
    commit_files(tmp_path / "library", {"lib.py": "old", ".gitignore": "*.tmp"})
    commit_files(project, {"main.py": ""})
    git(project, "submodule", "--quiet", "add", tmp_path / "library", "vendor/library")
    write_files(project / "vendor/library", {"lib.py": "edited", "new.py": "new"})
    commit_files(project / "nested", {"inner.py": "inner"})
    expected = contents(project)
    write_files(project / "vendor/library", {"junk.tmp": ""})
    assert send(project) == expected


def test_a_repository_with_no_commit_is_sent(project, send):
    git(project, "init", "--quiet", "--initial-branch=first")
    write_files(project, {"train.py": "x"})
    assert send(project) == {"train.py": ("file", b"x")}
    assert [describe(project, None)[name] for name in ("branch", "commit", "diff")] == ["first", None, ""]


def test_the_script_is_sent_even_if_ignored(project, send):
    commit_files(project, {".gitignore": "scratch/", "scratch/try.py": "x", "scratch/other": ""})
    assert set(send(project, project / "scratch/try.py")) == {".gitignore", "scratch/try.py"}


def test_equal_trees_give_equal_archives(tmp_path):
    def archive(name, files):
        folder = write_files(tmp_path / name, files)
        os.utime(folder / "a", (len(name), len(name)))
        with capture(folder) as snapshot:
            return snapshot.archive.read_bytes()

    assert archive("one", {"a": "1", "b/c": "2"}) == archive("another", {"b/c": "2", "a": "1"})
    assert archive("one", {}) != archive("changed", {"a": "1", "b/c": "3"})


def test_outside_git_environments_and_caches_stay_behind(project, send):
    junk = ["env/pyvenv.cfg", "env/lib/x", "conda/conda-meta/x", "a/__pycache__/x", ".mypy_cache/x", "x.ckpt"]
    write_files(project, dict.fromkeys([*junk, "a/code.py", "venv/mine.py"], ""))
    write_files(project, {".gitignore": b"\xef\xbb\xbf*.ckpt\r\n"})
    assert set(send(project)) == {".gitignore", "a/code.py", "venv/mine.py"}


def test_outside_git_a_gitignore_means_what_it_does_to_git(project, send):
    rules = (
        "# note\n*.log\n!keep.log\n/top\nout/\na/**/z\nb/*.t?t\n[x-y].c\n\\#h\nsp  \n**/deep\nc/**\n[!q]q\n"
    )
    names = "e.log keep.log s/keep.log top s/top out/f s/out a/z a/m/n/z b/f.txt b/s/f.txt x.c z.c #h sp"
    names += " s/t/deep c/d/e qq rq s/local local s/e.log"
    write_files(
        project, {".gitignore": rules, "s/.gitignore": "local\n!e.log"} | dict.fromkeys(names.split(), "")
    )
    arrived = set(send(project))
    git(project, "init", "--quiet")
    assert arrived == set(git(project, "ls-files", "--others", "--exclude-standard").splitlines())


@pytest.mark.parametrize(
    ("remote", "recorded"),
    [
        ("https://me:s3cret@example.org/a.git", "https://example.org/a.git"),
        ("https://me:s3/c@ret@example.org/a.git", "https://example.org/a.git"),
        ("https://s3cret@example.org:8443/a.git?token=s3cret", "https://example.org:8443/a.git"),
        ("ssh://git:s3cret@example.org/a.git", "ssh://git@example.org/a.git"),
        ("git@example.org:team/a.git", "git@example.org:team/a.git"),
    ],
)
def test_where_the_code_came_from_is_recorded_without_credentials(project, remote, recorded):
    commit = commit_files(project, {"jobs/train.py": "old\n", "runs/x": ""})
    git(project, "remote", "add", "upstream", remote)
    write_files(project, {"jobs/train.py": "new\n"})
    code = describe(project / "runs", project / "jobs/train.py")
    assert "-old\n+new" in code.pop("diff")
    assert code == {
        "repository": recorded,
        "branch": "main",
        "commit": commit,
        "working_dir": "runs",
        "entry_point": "../jobs/train.py",
    }


def test_a_script_outside_the_working_directory_brings_its_own_repository(project, tmp_path):
    commit_files(project, {"jobs/train.py": ""})
    with capture(tmp_path, project / "jobs/train.py") as snapshot:
        assert snapshot.root == project
        assert (snapshot.code["working_dir"], snapshot.code["entry_point"]) == (".", "jobs/train.py")


def test_a_long_diff_of_any_bytes_is_cut_and_storable(project):
    commit_files(project, {"notes": ""})
    write_files(project, {"notes": b"a\n" * 9000 + b"\0\xff\n" * DIFF_LIMIT})
    diff = Code.model_validate(describe(project, None)).diff
    assert len(diff) < DIFF_LIMIT + 100
    assert diff.endswith("[cut at 256 KiB]\n")


def test_a_snapshot_over_the_limit_is_refused_naming_the_largest_files(project, send):
    commit_files(project, {"train.py": "x"})
    for name, size in (("model.bin", 40 * 1024**3), ("data.csv", 3 * 1024**2)):
        with (project / name).open("wb") as file:
            file.truncate(size)
    with pytest.raises(
        Invalid, match=r"limit of 256 MiB.*model.bin \(40 GiB\), data.csv \(3 MiB\).*gitignore"
    ):
        send(project)


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("CROSSDOCK_SNAPSHOT_LIMIT", "1kib", "over the limit of 1 KiB"),
        ("CROSSDOCK_SNAPSHOT_LIMIT", "lots", "not an amount"),
        ("CROSSDOCK_SNAPSHOT_FILE_LIMIT", "10", "more than 10 files; most are in images"),
    ],
)
def test_the_limits_can_be_changed(project, send, monkeypatch, variable, value, message):
    write_files(project, {f"images/{n}": "x" * 100 for n in range(20)})
    monkeypatch.setenv(variable, value)
    with pytest.raises(Invalid, match=message):
        send(project)


@pytest.mark.parametrize(
    "members",
    [
        [("../outside/new", tarfile.REGTYPE, "")],
        [("{outside}/new", tarfile.REGTYPE, "")],
        [("way", tarfile.SYMTYPE, "{outside}"), ("way/new", tarfile.REGTYPE, "")],
        [("way", tarfile.SYMTYPE, "{outside}"), ("way/new", tarfile.SYMTYPE, "x")],
        [("way", tarfile.SYMTYPE, "{outside}/kept"), ("way", tarfile.REGTYPE, "")],
        [("way", tarfile.LNKTYPE, "{outside}/kept")],
        [("pipe", tarfile.FIFOTYPE, "")],
    ],
)
def test_unpacking_never_writes_outside_its_folder(tmp_path, members):
    outside = write_files(tmp_path / "outside", {"kept": "kept"})
    with tarfile.open(tmp_path / "bad.tar.gz", "w:gz") as tar:
        for name, kind, target in members:
            member = tarfile.TarInfo(name.format(outside=outside))
            member.type, member.linkname = kind, target.format(outside=outside)
            tar.addfile(member, io.BytesIO())
    with pytest.raises(Invalid, match="the code snapshot"):
        unpack(tmp_path / "bad.tar.gz", tmp_path / "node")
    assert contents(outside) == {"kept": ("file", b"kept")}


def test_a_cut_archive_is_refused(project, tmp_path):
    with capture(write_files(project, {"a": "a"})) as snapshot:
        (tmp_path / "cut").write_bytes(snapshot.archive.read_bytes()[:-4])
    with pytest.raises(Invalid, match="damaged"):
        unpack(tmp_path / "cut", tmp_path / "node")

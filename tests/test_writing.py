"""No failure while writing loses an earlier file."""

import os
import resource
import signal
import subprocess
import sys
from unittest.mock import Mock

import pytest

import treecomp
from tests.support import EXAMPLES, random_model, run
from treecomp import TreecompError

WRITERS = {
    "m.py": "compile model.json -o",
    "m.c": "compile model.json -o",
    "m.json": "compile model.json -o",
    "m.html": "show model.json -o",
    "m.svg": "show model.json -o",
    "m.md": "rules model.json -o",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random_model(3).save("model.json")
    return tmp_path


def interrupted(name, setup):
    """Runs the command that writes `name`, after some Python that makes the write fail."""
    script = f"import os, resource, signal, treecomp.cli; {setup}; treecomp.cli.main()"
    command = [sys.executable, "-B", "-c", script, *WRITERS[name].split(), name]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk_is_a_message_and_keeps_the_earlier_file(folder, name):
    (folder / name).write_text("earlier")
    done = interrupted(name, f"resource.setrlimit({resource.RLIMIT_FSIZE}, (100, 100))")
    assert (done.returncode, done.stderr.startswith("Error: cannot write m.")) == (2, True)
    assert (folder / name).read_text() == "earlier"
    assert sorted(os.listdir(folder)) == sorted([name, "model.json"])


@pytest.mark.parametrize("kill", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_kill_keeps_the_earlier_files(folder, kill):
    for name in ("m.c", "m.h"):
        (folder / name).write_text("earlier")
    done = interrupted("m.c", f"os.fsync = lambda _: os.kill(os.getpid(), {kill:d})")
    assert done.returncode != 0
    assert "Traceback" not in done.stderr
    assert (folder / "m.c").read_text() == (folder / "m.h").read_text() == "earlier"
    if kill != signal.SIGKILL:
        assert len(os.listdir(folder)) == 3


def test_an_input_is_never_written_over(folder):
    os.link("model.json", "alias.json")
    (folder / "rows.json").write_text('{"x": "a", "y": "b"}\n')
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for arguments in ("compile model.json -o alias.json", "train rows.json -o ./rows.json"):
        result = run(*arguments.split())
        assert (result.exit_code, "also an input" in result.stderr) == (2, True)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_replacing_keeps_links_and_permissions(folder):
    (folder / "real.py").touch(0o600)
    (folder / "link.py").symlink_to("real.py")
    treecomp.train(EXAMPLES / "fish.csv").write("link.py")
    assert (folder / "link.py").is_symlink()
    assert "def predict" in (folder / "real.py").read_text()
    assert (folder / "real.py").stat().st_mode & 0o777 == 0o600


def test_standard_output_by_its_name_is_appended_to(folder):
    (folder / "log.txt").write_text("earlier\n")
    script = "import treecomp; treecomp.load('model.json').save('/dev/stdout')"
    with open("log.txt", "a") as log:
        subprocess.run([sys.executable, "-c", script], stdout=log, check=True)
    assert (folder / "log.txt").read_text() == "earlier\n" + (folder / "model.json").read_text()


def test_a_read_only_file_is_not_replaced(folder):
    (folder / "m.json").touch(0o444)
    with pytest.raises(TreecompError, match=r"cannot write m\.json: it is read-only"):
        random_model(0).save("m.json")
    assert sorted(os.listdir()) == ["m.json", "model.json"]
    assert not (folder / "m.json").read_text()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's file")
def test_another_users_file_stays_theirs(folder, monkeypatch):
    os.chown("model.json", 4321, 4321)
    random_model(0).save("model.json")
    assert (os.stat("model.json").st_uid, os.stat("model.json").st_gid) == (4321, 4321)
    monkeypatch.setattr(os, "chown", Mock(side_effect=PermissionError))
    with pytest.raises(TreecompError, match="another user's"):
        random_model(1).save("model.json")


def test_an_unwritable_place_is_named(folder):
    with pytest.raises(TreecompError, match=r"cannot write absent.m\.json"):
        random_model(0).save("absent/m.json")

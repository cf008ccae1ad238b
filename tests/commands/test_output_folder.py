"""Whatever happens, the earlier package and the user's files are not lost."""

import errno
import hashlib
import itertools
import json
import os
import threading
import time
from pathlib import Path

import pytest
from support.command_line import contents, edit, x2gen
from support.conversions import save
from torch import nn

from x2gen import conversion
from x2gen.files import hashes
from x2gen.writer import folder, weights_file

WRONG_PLUGIN = "from x2gen.plugins import emit\nemit('tanh', lambda x: x.sin())\n"


@pytest.fixture(scope="module")
def models():
    return save(nn.Linear(3, 2)), save(nn.Tanh())


def convert(path, out, *flags, **options):
    return x2gen("convert", path, "-o", out, "--no-verify", *flags, **options)


@pytest.fixture
def out(models, tmp_path):
    """A package, with files that the user added."""
    out = tmp_path / "out"
    convert(models[0], out)
    for name in ("notes.txt", "data/deep/a.bin", "extra/mine.txt"):
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_text(name)
    return out


def holds_the_users_files(out):
    return {"notes.txt", "data/deep/a.bin", "extra/mine.txt"} <= contents(out).keys()


def test_an_untouched_package_is_replaced(models, out):
    (out / "link").symlink_to("nowhere")
    convert(models[1], out)
    assert "Tanh" in (out / "model.py").read_text()
    assert holds_the_users_files(out) and (out / "link").is_symlink()
    assert list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize("name", ["model.py", "model.safetensors"])
def test_edits_survive_without_force(models, out, name):
    (out / name).write_bytes((out / name).read_bytes() + b" ")
    before = contents(out)
    error = convert(models[1], out, status=1).stderr
    assert name in error and "--force" in error and contents(out) == before
    convert(models[1], out, "--force")
    assert contents(out)[name] != before[name] and holds_the_users_files(out)


def test_an_edit_during_the_conversion_survives(models, out, monkeypatch):
    hashed = conversion.file_hash

    def editing(path):
        edit(out / "model.py", "import", "import ")
        return hashed(path)

    monkeypatch.setattr(conversion, "file_hash", editing)
    assert "was edited" in convert(models[1], out, status=1).stderr


def test_a_folder_that_x2gen_did_not_write(models, tmp_path):
    (tmp_path / "model.py").write_text("mine")
    assert "--force" in convert(models[0], tmp_path, status=1).stderr
    assert contents(tmp_path) == {"model.py": b"mine"}
    convert(models[0], tmp_path, "--force")
    assert (tmp_path / "model.py.orig").read_text() == "mine"


def test_a_file_and_the_current_folder_are_never_replaced(models, out, monkeypatch):
    before = contents(out)
    assert (
        "is a file" in convert(models[1], out / "notes.txt", "--force", status=1).stderr
    )
    monkeypatch.chdir(out / "data")
    assert "current folder" in convert(models[1], "..", "--force", status=1).stderr
    assert contents(out) == before


def test_a_link_to_the_folder_stays_one(models, out):
    link = out.with_name("link")
    link.symlink_to(out)
    convert(models[1], link)
    assert link.is_symlink() and "Tanh" in (out / "model.py").read_text()


def test_a_mismatch_is_kept_and_marked_but_replaces_nothing(models, out, tmp_path):
    (tmp_path / "plugin.py").write_text(WRONG_PLUGIN)
    path = save(nn.Tanh()), tmp_path / "plugin.py"

    def verdict(target, *flags):
        x2gen("convert", path[0], "--plugin", path[1], "-o", target, *flags, status=1)

    def is_marked(place):
        kept = json.loads((place / "verification.json").read_text())
        return kept["verdict"] == "mismatched"

    before = contents(out)
    verdict(out)
    assert contents(out) == before and is_marked(tmp_path / "out_mismatched")
    edit(tmp_path / "out_mismatched" / "model.py", "sin", "cos")
    verdict(out)
    assert is_marked(tmp_path / "out_mismatched2")
    verdict(tmp_path / "fresh")
    assert is_marked(tmp_path / "fresh")
    verdict(out, "--force")
    assert is_marked(out) and holds_the_users_files(out)


def test_an_unwritable_folder(models, out, monkeypatch):
    error = convert(models[1], out / "notes.txt" / "inside", status=1).stderr
    assert "cannot write" in error and "choose a folder" in error
    before = contents(out)
    # Permissions do not bind root, so the answer is planted.
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    assert "Permission denied" in convert(models[1], out, status=1).stderr
    assert contents(out) == before


@pytest.mark.parametrize(
    "error, message",
    [
        (OSError(errno.ENOSPC, "No space left on device"), "free some space"),
        (KeyboardInterrupt(), "Aborted"),
    ],
)
def test_a_full_disk_and_ctrl_c(models, out, monkeypatch, error, message):
    def failing(path, *contents):
        path.write_bytes(b"half")
        raise error

    before = contents(out.parent)
    monkeypatch.setattr(weights_file, "write_safetensors", failing)
    assert message in convert(models[1], out, status=1).stderr
    assert contents(out.parent) == before


@pytest.mark.parametrize("is_kill", [False, True])
@pytest.mark.parametrize("step", range(4))
def test_a_stop_around_each_rename(models, out, monkeypatch, step, is_kill):
    before, steps, rename = contents(out), itertools.count(), Path.rename

    def stop():
        if next(steps) == step:
            if is_kill:  # nothing is tidied up
                monkeypatch.setattr(folder.Stage, "recover", lambda stage: None)
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", lambda *paths: (stop(), rename(*paths), stop()))
    convert(models[1], out, status=1)
    monkeypatch.undo()
    if is_kill:
        convert(out.with_name("absent.pt"), out, status=1)
    assert (contents(out) == before) == (step < 3)
    assert holds_the_users_files(out) and list(out.parent.iterdir()) == [out]


def test_two_conversions_into_one_folder_do_not_mix(models, out):
    second = threading.Thread(target=conversion.convert, args=(models[1], out))
    with folder.staging(out, force=False) as stage:
        second.start()
        second.join(0.3)
        assert second.is_alive()
        conversion.write(models[0], stage.folder, conversion.Options())
        stage.commit()
    second.join()
    convert(models[1], out.with_name("alone"))
    assert contents(out.with_name("alone")).items() <= contents(out).items()
    assert holds_the_users_files(out) and len(list(out.parent.iterdir())) == 2


@pytest.mark.parametrize(
    "name, better",
    [("my-model.v2", "my_model_v2"), ("3d", "model_3d"), ("if", "model_if")],
)
def test_a_name_that_cannot_be_imported_gets_a_hint(models, tmp_path, name, better):
    output = x2gen("convert", models[0], "-o", tmp_path / name).stdout
    assert f"say to {better}" in output and "Verified" in output


def test_a_large_file_is_hashed_once_until_it_changes(tmp_path, monkeypatch):
    file, reads, hash_of = tmp_path / "file", [], hashes.hash_of
    monkeypatch.setattr(hashes, "PIECE_BYTES", 2)
    monkeypatch.setattr(hashes, "hash_of", lambda *a: reads.append(a) or hash_of(*a))
    file.write_bytes(b"first")
    assert hashes.file_hash(file) == hashes.file_hash(file) and len(reads) == 2  # fresh
    monkeypatch.setattr(hashes, "_LONGEST_TICK", 0.05)
    time.sleep(0.06)
    assert hashes.file_hash(file) == hashlib.sha256(b"first").hexdigest()
    monkeypatch.setattr(hashes, "PIECE_BYTES", 0)  # nothing more can be read
    assert hashes.file_hash(file) == hashlib.sha256(b"first").hexdigest()
    monkeypatch.setattr(hashes, "PIECE_BYTES", 2)
    before = file.stat()
    file.write_bytes(b"other")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    time.sleep(0.06)
    if os.name == "posix":  # Windows has no time of the last change
        assert hashes.file_hash(file) == hashlib.sha256(b"other").hexdigest()


def test_a_hash_that_was_begun_ahead_is_finished(tmp_path, monkeypatch):
    monkeypatch.setattr(hashes, "PIECE_BYTES", 3)
    monkeypatch.setattr(hashes, "_LONGEST_TICK", 0)
    data = bytes(range(256)) * 1000
    (tmp_path / "file").write_bytes(data)
    hashes.hash_ahead([tmp_path / "missing", tmp_path / "file"])
    time.sleep(0.02)
    assert hashes.file_hash(tmp_path / "file") == hashlib.sha256(data).hexdigest()


def test_the_room_reserved_for_the_weights_leaves_no_trace(models, out, monkeypatch):
    before = contents(out)
    monkeypatch.setattr(conversion, "_size", lambda model: 50_000_000)
    convert(models[0], out)
    assert contents(out) == before

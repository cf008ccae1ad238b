"""x2gen replaces only what it wrote and is unchanged. The rest is refused, or kept."""

import json
import os
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch
from support.command_line import contents, edit, x2gen
from support.conversions import save
from torch import nn

import x2gen as api
from x2gen.files import replacing
from x2gen.files.holding import holding


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    for name in "ab":
        model = nn.Linear(3, 3)
        extra = {"unix.txt": "1\n2\n", "windows.txt": "1\r\n2\r\n"}
        torch.jit.script(model).save(folder / f"{name}.pt", _extra_files=extra)
        torch.save(model.state_dict(), folder / f"{name}.pth")
    x2gen("convert", folder / "a.pt", "-o", folder / "q")
    return folder


@pytest.fixture(autouse=True)
def here(prepared, tmp_path, monkeypatch):
    shutil.copytree(prepared, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def run(line, status=0):
    return x2gen(*line.split(), status=status).output


def kept():
    return {k: v for k, v in contents(Path()).items() if ".orig" in k}


def train_in_paddle(file):
    tensors = {k: v + 1 for k, v in safetensors.torch.load_file(file).items()}
    with safetensors.safe_open(file, "pt") as opened:
        data = safetensors.torch.save(tensors, opened.metadata())
    Path(file).write_bytes(data)
    return data


@pytest.mark.parametrize(
    "line, status, cause",
    [
        ("convert a.pt -o new --report a.pt", 2, "an input"),
        ("convert a.pt -o new --report link", 2, "an input"),
        ("convert a.pt -o new --report b.pt", 1, "no HTML page"),
        ("convert a.pt -o new --report new/model.py", 1, "needs the name"),
        ("convert a.pt -o new/q --report new", 1, "needs the name"),
        ("convert a.pt -o q --force --plugin q/model.py", 2, "an input"),
        ("verify a.pt q --inputs b.pth --report b.pth", 2, "an input"),
        ("verify a.pt q --report q/model.py", 1, "no HTML page"),
        ("verify b.pt q --report link", 1, "is a link"),
        ("weights b.pth q -o a.pth", 1, "no weights file"),
        ("weights b.pth q -o link", 1, "is a link"),
        ("weights q/model.safetensors q", 2, "an input"),
    ],
)
def test_a_slip_is_refused_before_any_work(line, status, cause):
    Path("link").symlink_to("a.pt")
    before = contents(Path())
    assert cause in run(line, status)
    assert contents(Path()) == before and Path("link").is_symlink()


def test_commands_that_are_run_again_leave_no_copies():
    Path("made_by_mktemp").touch()
    for name in "ab":
        run(f"convert {name}.pt -o q --report q/page.html")
        run(f"verify {name}.pt q --report made_by_mktemp")
        run(f"weights {name}.pth q -o new.safetensors")
    for name in "ab":
        run(f"weights {name}.pth q")
    assert not kept() and not list(Path().rglob(".*"))


@pytest.mark.parametrize("command", ["convert a.pt -o q", "verify a.pt q"])
@pytest.mark.parametrize("name", ["page.html", "q/verification.json"])
def test_reports_that_are_not_x2gens_are_kept(command, name):
    Path(name).write_text("mine")
    assert f"kept as {name}.orig." in run(f"{command} --report page.html")
    edit(Path(name), "verified", "approved")
    edited = Path(name).read_bytes()
    assert f"kept as {name}.orig2." in run(f"{command} --report page.html")
    assert kept() == {f"{name}.orig": b"mine", f"{name}.orig2": edited}


@pytest.mark.parametrize("name", ["q/model.safetensors", "mine.safetensors"])
def test_weights_that_were_trained_in_paddle_are_kept(name):
    shutil.copy("q/model.safetensors", "mine.safetensors")
    trained = {}
    for ending in (".orig", ".orig2"):
        trained[name + ending] = train_in_paddle(name)
        assert f"kept as {name}{ending}." in run(f"weights b.pth q -o {name}")
    assert kept() == trained


def test_force_keeps_every_edit():
    edited = {}
    for ending in (".orig", ".orig2"):
        edit(Path("q/model.py"), "import", "import ")
        edit(Path("q/x2gen.json"), "parameter", "p")
        train_in_paddle("q/model.safetensors")
        for name in ("model.py", "x2gen.json", "model.safetensors"):
            edited[f"q/{name}{ending}"] = Path("q", name).read_bytes()
        assert "x2gen.json" in run("convert b.pt -o q --no-verify", 1)
        output = run("convert b.pt -o q --no-verify --force")
        assert f"The earlier q/model.py is kept as q/model.py{ending}" in output
    run("convert a.pt -o q --no-verify --force")
    assert kept() == edited


def test_force_in_python_keeps_edits_and_warns():
    Path("q/model.py").write_text("mine")
    with pytest.warns(UserWarning, match="kept as q/model.py.orig"):
        api.convert("b.pt", "q", force=True)
    assert kept() == {"q/model.py.orig": b"mine"}


def test_folders_under_generated_names_are_kept():
    Path("q/README.md").unlink()
    for name in ("q/README.md/notes", "q/__pycache__/notes"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("mine")
    run("convert b.pt -o q --no-verify")
    assert kept() == {"q/README.md.orig/notes": b"mine"}
    assert Path("q/__pycache__/notes").exists()


@pytest.mark.parametrize("line", ["weights b.pth q", "convert b.pt -o q"])
def test_a_link_in_a_package_is_kept_and_never_written_through(line):
    Path("store").mkdir()
    for name in ("model.safetensors", "verification.json"):
        Path("q", name).rename(Path("store", name))
        Path("q", name).symlink_to(Path("..", "store", name))
    before = contents(Path("store"))
    run(line)
    assert contents(Path("store")) == before
    assert kept() == {f"q/{name}.orig": data for name, data in before.items()}
    assert all(Path(name).is_symlink() for name in kept())


@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.parametrize("is_done", [False, True])
def test_a_stop_while_weights_are_swapped(monkeypatch, is_done, has_links):
    trained, replace = train_in_paddle("q/model.safetensors"), os.replace

    def stopped(new, place):
        if is_done or place.name != "model.safetensors":
            replace(new, place)
        if place.name == "model.safetensors":
            raise KeyboardInterrupt

    def no_link(*paths, **options):
        raise PermissionError

    monkeypatch.setattr(os, "replace", stopped)
    monkeypatch.setattr(os, "link", os.link if has_links else no_link)
    run("weights b.pth q", 1)
    assert Path("q/model.safetensors" + ".orig" * is_done).read_bytes() == trained
    assert bool(kept()) == (is_done or not has_links)
    assert not json.loads(Path("q/verification.json").read_text())["ok"]


def test_a_copy_that_appears_meanwhile_is_not_overwritten():
    with pytest.raises(FileExistsError):
        replacing.link("a.pt", "b.pt")


@pytest.mark.parametrize("ending", [b"\r\n", b"\n"])
def test_other_line_endings_are_no_edit(ending):
    for name, data in contents(Path("q")).items():
        if name != "model.safetensors":
            text = data.replace(b"\r\n", b"\n").replace(b"\n", ending)
            Path("q", name).write_bytes(text)
    assert "edited" not in run("verify a.pt q")
    run("convert b.pt -o q --no-verify")
    assert not kept()


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="lists open files")
def test_the_lock_file_goes_where_open_files_cannot_be_deleted(monkeypatch):
    unlink = Path.unlink

    def as_on_windows(path, **options):
        if path.resolve() in [fd.resolve() for fd in Path("/proc/self/fd").iterdir()]:
            raise PermissionError
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", as_on_windows)
    with holding(Path("q")):
        assert list(Path().glob(".*.lock"))
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("name", ["paddle", "json", "deep/numpy/", "math", "torch"])
def test_a_name_that_another_module_needs_is_refused(name):
    before = sorted(os.listdir())
    assert "cannot be imported" in run(f"convert a.pt -o {name} --force", 1)
    with pytest.raises(api.ConversionError, match="_model"):
        api.convert(save(nn.Tanh()), name)
    assert sorted(os.listdir()) == before

"""An output is written whole or not at all, and never over the source."""

import json
import os
import resource
import shutil
import stat

import numpy as np
import pytest
from conftest import EXAMPLES, SANITIZED

RUN = ["run", "add.tile", "-march=reference"]


@pytest.fixture(autouse=True)
def source(tmp_path):
    shutil.copy(EXAMPLES / "add.tile", tmp_path)
    return tmp_path / "add.tile"


def limited(kind, value):
    return lambda: resource.setrlimit(kind, (value, value))


def test_a_failed_write_leaves_the_old_file(npucc, tmp_path):
    (tmp_path / "z.npy").write_text("old")
    limit = limited(resource.RLIMIT_FSIZE, 4096)
    result = npucc(*RUN, "--set=N=100000", "--out=z=z.npy", status=1, preexec_fn=limit)
    assert "z.npy: error: cannot write the file: File too large" in result.stderr
    assert (tmp_path / "z.npy").read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == ["add.tile", "z.npy"]


def test_a_failed_compile_leaves_the_old_file(npucc, tmp_path, source):
    (tmp_path / "add.npubc").write_text("old")
    source.write_text("kernel add(")
    npucc("add.tile", status=1)
    assert (tmp_path / "add.npubc").read_text() == "old"


def test_links_and_modes_survive(npucc, tmp_path):
    target = tmp_path / "kept.npuir"
    target.write_text("old")
    target.chmod(0o640)
    (tmp_path / "link.npuir").symlink_to("kept.npuir")
    npucc("add.tile", "--emit=ir", "-o", "link.npuir")
    assert (tmp_path / "link.npuir").is_symlink()
    assert "kernel add" in target.read_text()
    assert stat.S_IMODE(target.stat().st_mode) == 0o640


def test_named_pipe(npucc, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    npucc("add.tile", "--emit=ir", "-o", "pipe")
    assert b"kernel add" in os.read(reader, 65536)
    os.close(reader)
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize("path", ["-", "/dev/stdout"])
def test_data_on_standard_output_moves_the_summary(npucc, path):
    result = npucc(*RUN, "--set=N=5", "--report", path)
    assert json.loads(result.stdout)["kernel"] == "add"
    assert "add on reference" in result.stderr


def test_input_from_a_pipe(npucc, tmp_path):
    np.save(tmp_path / "x.npy", np.ones(100000, np.float16))
    data = (tmp_path / "x.npy").read_bytes()
    assert b"N = 100000" in npucc(*RUN, "--in=x=/dev/stdin", input=data, text=False).stdout


@pytest.mark.parametrize(
    ("path", "reason"), [("no/folder", "No such file"), (".", "Is a directory")]
)
def test_unwritable_output(npucc, path, reason):
    assert reason in npucc("add.tile", "--emit=ir", "-o", path, status=1).stderr


@pytest.mark.parametrize(
    "command",
    [
        ["add.tile", "-o", "./add.tile"],
        ["add.tile", "-o", "link"],
        ["add.tile", "--emit=c", "-o", "link.c"],
        [*RUN, "--out=z=add.tile"],
        [*RUN, "--report=link"],
        ["test", ".", "-march=reference", "--junit=add.tile"],
    ],
)
def test_the_source_is_never_overwritten(npucc, tmp_path, source, command):
    (tmp_path / "link").symlink_to("add.tile")
    (tmp_path / "link.h").symlink_to("add.tile")
    assert "would overwrite the input" in npucc(*command, status=2).stderr
    assert source.read_text() == (EXAMPLES / "add.tile").read_text()


def test_paths_are_plain_text(npucc, tmp_path, source):
    name = "核 函数 $(touch x);'.tile"
    source.rename(tmp_path / name)
    npucc(name, "-march=host")
    stem = name.removesuffix(".tile")
    assert sorted(os.listdir(tmp_path)) == [f"{stem}.h", f"{stem}.so", name]


@pytest.mark.skipif(SANITIZED, reason="ASan needs a vast address space")
def test_refusals_under_a_memory_limit(npucc, tmp_path):
    limit = limited(resource.RLIMIT_AS, 1000000 * 1024)
    assert "out of memory" in npucc(*RUN, "--set=N=6e8", status=1, preexec_fn=limit).stderr
    with open(tmp_path / "huge.tile", "wb") as file:
        file.truncate(2**31)
    assert "larger than the limit" in npucc("huge.tile", status=1, preexec_fn=limit).stderr

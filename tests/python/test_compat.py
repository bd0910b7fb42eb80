"""What a release wrote, and programs written against it, keep giving the right values.

Each folder of tests/compat is named for a release's commit and is never edited: it holds sources,
what that release made of them, and a client of each of its APIs.
"""

import os
import subprocess
import sys

import numpy as np
import pytest
from conftest import BUILD, ROOT, SANITIZED, TARGETS

COMPAT = ROOT / "tests" / "compat"
RELEASES = sorted(path for path in COMPAT.iterdir() if path.is_dir())
CASES = {  # a source's settings, its outputs, and how far they may be from the reference's
    "columns": ({"M": 70}, "yz", 0),
    "conv2d": ({"N": 2, "H": 5, "W": 7, "CI": 3, "CO": 70}, "y", 2e-3),
    "flash_attention": ({"H": 2, "S": 150}, "o", 2e-3),
    "matmul_f32": ({"M": 70, "K": 100, "N": 50}, "c", 1e-5),
    "matmul_leakyrelu": ({"M": 131, "N": 77, "K": 300}, "c", 1e-5),
    "matmul_splitk": ({"M": 19, "N": 70, "K": 1033}, "c", 1e-5),
    "not_a_number": ({"N": 1500}, "y", 1e-6),
    "quant_rows": ({"M": 6, "N": 70}, ["q", "scale"], 1e-6),
    "softmax": ({"M": 70, "N": 1000}, "y", 1e-5),
    "sum": ({"N": 100003}, "y", 1e-4),
    "transpose": ({"M": 100, "N": 73}, "y", 0),
    "wrapping": ({"N": 1500}, "y", 0),
}
STORED = [
    pytest.param(path, march, id=f"{path.parent.name}/{path.name}{march or ''}")
    for path in sorted(COMPAT.glob("*/*.npu*"))
    for march in (TARGETS if path.suffix == ".npuir" else [None])
]
EXPECTED = {}  # the reference's outputs for each source, which many files share
linkable = pytest.mark.skipif(SANITIZED, reason="other programs cannot load a sanitized library")


def outputs_of(npucc, tmp_path, file, *options):
    settings, outputs, _ = CASES[file.name.split(".")[0]]
    given = [f"--set={name}={value}" for name, value in settings.items()]
    saved = [f"--out={name}={name}.npy" for name in outputs]
    npucc("run", file, "--no-check", *given, *saved, *options)
    return [np.load(tmp_path / f"{name}.npy").astype(np.float64) for name in outputs]


def assert_right(npucc, tmp_path, file, source, *options):
    tolerance = CASES[source.stem][2]
    if source not in EXPECTED:
        EXPECTED[source] = outputs_of(npucc, tmp_path, source, "-march=reference")
    expected = EXPECTED[source]
    for found, wanted in zip(outputs_of(npucc, tmp_path, file, *options), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance * np.abs(wanted).max())


def source_of(path):
    return path.with_name(path.name.split(".")[0] + ".tile")


@pytest.mark.parametrize(("path", "march"), STORED)
def test_stored_file_gives_its_values(npucc, tmp_path, path, march):
    assert_right(npucc, tmp_path, path, source_of(path), *([f"-march={march}"] if march else []))


@pytest.mark.parametrize("path", sorted(COMPAT.glob("*/*.npubc")), ids=lambda path: path.name)
def test_stored_bytecode_keeps_its_values_through_assembly(npucc, tmp_path, path):
    assembly = tmp_path / path.with_suffix(".npuasm").name
    npucc(path, "--emit=asm", "-o", assembly)
    npucc(assembly, "-o", path.name)
    assert_right(npucc, tmp_path, tmp_path / path.name, source_of(path))


@linkable
@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_c_client(npucc, tmp_path, release):
    npucc(release / "client.tile", "--emit=obj", "-o", "saxpy.o")
    library = BUILD / "lib"
    build = ["cc", "-fopenmp", f"-I{ROOT / 'driver/include'}", release / "client.c", "saxpy.o"]
    link = [f"-L{library}", f"-Wl,-rpath,{library}", "-lnpucc", "-lm", "-o", "client"]
    subprocess.run(build + link, cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "client", release / "client.tile"], text=True)
    lines = [f"{march} N 12 24 36 timed" for march in TARGETS]
    assert printed.splitlines() == [*lines, "function 0 12 24 36"]


@linkable
@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_python_client(release):
    env = {
        **os.environ,
        "NPUCC_LIBRARY": str(BUILD / "lib" / "libnpucc.so"),
        "PYTHONPATH": str(ROOT / "runtime" / "python"),
    }
    printed = subprocess.check_output([sys.executable, release / "client.py"], env=env, text=True)
    lines = [f"{march} {{'N': 3}} [12.0, 24.0, 36.0]" for march in TARGETS]
    assert printed.splitlines() == [*lines, "CompileError 1 34"]

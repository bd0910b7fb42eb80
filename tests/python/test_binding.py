"""The Python package, and installing it with pip."""

import contextlib
import gc
import html
import importlib
import json
import locale
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import BUILD, EXAMPLES, ROOT, SANITIZED, TARGETS

pytestmark = pytest.mark.skipif(SANITIZED, reason="Python cannot load a sanitized library")

os.environ["NPUCC_LIBRARY"] = str(BUILD / "lib" / "libnpucc.so")
sys.path.insert(0, str(ROOT / "runtime" / "python"))
npucc = None if SANITIZED else importlib.import_module("npucc")

SAXPY = EXAMPLES / "cmake-project" / "saxpy.tile"
DOUBLE = """
const T = f32;
kernel double(in x: T[M, N], out y: T[M, N]) {
    require N <= 64;
    parallel for m in tiles(M, 8) { y[m, :] = x[m, :] * 2; }
}
"""
X = np.arange(15, dtype=np.float32).reshape(3, 5)


def double(element="f32", march="dav-3510"):
    return npucc.compile_source(DOUBLE, march, defines={"T": element})


@pytest.mark.parametrize("march", TARGETS)
def test_outputs_are_allocated_and_outlive_the_kernel(march):
    kernel = double(march=march)
    y = kernel(X)
    assert kernel.report.time_us > 0 and kernel.report["target"] == march
    del kernel
    gc.collect()
    assert (y.dtype, y.tolist()) == (np.float32, (X * 2).tolist())


@pytest.mark.parametrize("view", [X.T, X[::-1, ::2], X[:0], np.broadcast_to(X[0], (2, 5))])
def test_strided_input(view):
    assert np.array_equal(double()(view), view * 2)


def test_outputs_given_by_name_are_written_in_place():
    for y in np.zeros((3, 5), np.float32), np.zeros((5, 3), np.float32).T:
        assert double()(X, y=y) is y and np.array_equal(y, X * 2)


def test_contiguous_tensors_are_not_copied():
    """The library could not see an overlap between copies."""
    x = X.copy()
    with pytest.raises(npucc.InputError, match="'y' overlaps 'x'"):
        double()(x, y=x)


def test_a_broadcast_output_is_refused():
    y = np.lib.stride_tricks.as_strided(X.copy(), strides=(0,) * X.ndim)
    with pytest.raises(npucc.InputError, match="must not share memory"):
        double()(X, y=y)


def test_scalars_and_inout():
    kernel = npucc.compile(SAXPY, options=["--cores=1"])
    y = np.ones(5, np.float32)
    kernel(X[0], y, 2)
    kernel(y=y, x=X[0], a=np.float32(0.5))
    assert y.tolist() == [1, 3.5, 6, 8.5, 11] and kernel.report["cores"] == 1
    assert [each.role for each in kernel.parameters] == ["in", "inout", "scalar", "dimension"]


def test_conversions():
    with pytest.warns(npucc.KernelWarning, match="converting float64 to f16"):
        assert double("f16")(X.astype(np.float64)).dtype == np.float16
    ties = np.array([[1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-40, np.inf]])
    with pytest.warns(npucc.KernelWarning):
        y = double("bf16")(ties)
    assert y.astype(np.float32).tolist() == [[2, 2 + 2**-5, 2 + 2**-6, np.inf]]
    with pytest.raises(npucc.InputError, match="do not fit i8"):
        double("i8")(np.array([[300]]))


def test_ml_dtypes():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    y = double("bf16")(X.astype(bfloat16).T)
    assert y.dtype == bfloat16 and np.array_equal(y.astype(np.float32), X.T * 2)


@pytest.mark.parametrize(("element", "dtype"), [("f32", "float32"), ("bf16", "bfloat16")])
def test_torch(element, dtype):
    torch = pytest.importorskip("torch")
    x = torch.tensor(X, dtype=getattr(torch, dtype), requires_grad=True).T
    assert torch.equal(double(element, "host")(x), x * 2)


def test_exceptions_carry_the_diagnostics():
    with pytest.raises(npucc.CompileError, match="k.tile:5:") as caught:
        npucc.compile_source(DOUBLE.replace("* 2", "* z"), name="k.tile")
    error = caught.value.diagnostics[0]
    assert (error.severity, error.file, error.line) == ("error", "k.tile", 5)
    with pytest.raises(npucc.UsageError, match="did you mean 'host'"):
        double(march="hots")
    with pytest.raises(npucc.Fault, match="N <= 64"):
        double()(np.zeros((1, 65), np.float32))
    with pytest.raises(npucc.InputError, match="expected rank 2"):
        double()(X[0])
    with pytest.raises(TypeError, match="needs the tensor 'x'"):
        double()()


def test_print_reaches_python(capsys):
    npucc.compile_source('kernel k(n: i32) { print("n", n + 1); }')(41)
    assert "42" in capsys.readouterr().out


def test_report_in_a_notebook():
    kernel = double()
    kernel(X)
    page = kernel.report.html()
    assert "<html" in page and html.escape(page) in kernel.report._repr_html_()
    assert json.loads(kernel.report.trace())
    assert "simulated" in repr(kernel.report)


COUNTED = """
kernel counted(in more: i32[1], inout left: i32[1], out y: f32[64]) {
    for i in 0..left[0] + more[0] { y[:] = 0; }
    left[0] = 1;
}
"""


def test_the_profile_is_of_the_run_that_was_reported():
    kernel = npucc.compile_source(COUNTED)
    more = np.zeros(1, np.int32)
    kernel(more, np.array([300], np.int32))
    stores = [e for e in json.loads(kernel.report.trace())["traceEvents"] if e["ph"] == "X"]
    assert len(stores) > 300 and dict(kernel.report)["cycles"] == kernel.report.cycles

    kernel(more, np.array([300], np.int32))
    more[0] = 100
    with pytest.raises(npucc.InputError, match="has changed since the call"):
        kernel.report.html()


def test_the_host_has_no_profile():
    kernel = double(march="host")
    kernel(X)
    with pytest.raises(npucc.UsageError, match="needs an NPU target"):
        kernel.report.html()


def test_an_option_and_its_value_may_be_two_words():
    kernel = npucc.compile_source(DOUBLE, options=["--cores", "3", "--stages", "1", "-D", "T=f32"])
    kernel(X)
    assert kernel.report["cores"] == 3
    with pytest.raises(TypeError, match="a list of words"):
        npucc.compile_source(DOUBLE, options="--stages=1")


@pytest.mark.parametrize("march", ["dav-2201", "host"])
def test_threads_share_a_kernel(march):
    kernel = double(march=march)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: kernel(X + n), range(16)))
    assert all(np.array_equal(y, (X + n) * 2) for n, y in enumerate(results))


def pip(*arguments):
    environment = {**os.environ, "NPUCC_BUILD_DIR": str(BUILD)}
    options = ["-q", "--no-deps", "--no-index", "--no-cache-dir"]
    subprocess.run([sys.executable, "-m", "pip", *arguments, *options], env=environment, check=True)


def check_installed(site):
    script = f"import npucc, numpy; print(npucc.compile_source({DOUBLE!r}, 'host')([[1.5]]))"
    command = [sys.executable, "-Wignore", "-c", script]
    printed = subprocess.check_output(command, cwd=site, env={"PYTHONPATH": site}, text=True)
    assert printed == "[[3.]]\n" and (site / "npucc" / "py.typed").exists()


def test_pip_installs_a_wheel(tmp_path):
    pip("wheel", ROOT / "runtime" / "python", "-w", tmp_path)
    pip("install", next(tmp_path.glob("npucc-*.whl")), "--target", tmp_path / "site")
    check_installed(tmp_path / "site")


def test_pip_installs_from_git(tmp_path):
    """The repository holds only the packaging; the libraries come from the build at hand."""
    clone = tmp_path / "clone"
    shutil.copytree(ROOT / "runtime" / "python", clone / "runtime" / "python")
    for name in "pyproject.toml", "CMakeLists.txt", "LICENSE":
        shutil.copy(ROOT / name, clone)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in ["init", "-q"], ["add", "."], ["commit", "-qm", "Package"]:
        subprocess.run([*git, *command], cwd=clone, check=True)
    pip("install", f"git+{clone.as_uri()}", "--target", tmp_path / "site")
    check_installed(tmp_path / "site")


@pytest.fixture
def decimal_comma(tmp_path, monkeypatch):
    """A context in which the process writes 0.5 as 0,5."""
    (tmp_path / "numbers").write_text('LC_NUMERIC\ndecimal_point ","\nEND LC_NUMERIC\n')
    (tmp_path / "characters").write_text("CHARMAP\n<U002C> \\x2c\nEND CHARMAP\n")
    # It warns of the categories that are left out, and so its status is not 0.
    command = ["localedef", "-c", "-i", "./numbers", "-f", "./characters", "./comma"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    monkeypatch.setenv("LOCPATH", str(tmp_path))

    @contextlib.contextmanager
    def enter():
        previous = locale.setlocale(locale.LC_NUMERIC)
        locale.setlocale(locale.LC_NUMERIC, "comma")
        try:
            assert locale.localeconv()["decimal_point"] == ","
            yield
        finally:
            locale.setlocale(locale.LC_NUMERIC, previous)

    return enter


@pytest.mark.parametrize("form", ["ir", "asm", "c"])
def test_emitted_text_ignores_the_callers_locale(decimal_comma, form):
    def emit():
        march = "host" if form == "c" else "dav-3510"
        return npucc.compile_source(DOUBLE.replace("* 2", "* 0.3"), march).emit(form)

    plain = emit()
    with decimal_comma():
        assert b"0.3" in plain and emit() == plain


def test_assembly_is_read_whatever_the_callers_locale(decimal_comma, tmp_path):
    path = tmp_path / "half.npuasm"
    path.write_bytes(npucc.compile_source(DOUBLE.replace("* 2", "* 0.5"), "dav-3510").emit("asm"))
    with decimal_comma():
        assert npucc.compile(path)(X).tolist() == (X / 2).tolist()

"""The installed tree after it has been moved, and the .deb, tried as a new user would."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from conftest import BUILD, ROOT, SANITIZED

pytestmark = pytest.mark.skipif(SANITIZED, reason="other programs cannot link a sanitized library")


def output(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, f"{result.stdout}\n{result.stderr}"
    return result.stdout


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"needs {programs}")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    first = tmp_path_factory.mktemp("install") / "first"
    output("cmake", "--install", BUILD, "--prefix", first)
    return first.rename(first.with_name("moved"))


@pytest.fixture
def examples(prefix):
    return prefix / "share" / "npucc" / "examples"


@pytest.fixture
def environment(prefix):
    return {
        **os.environ,
        "PATH": f"{prefix / 'bin'}:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": str(next(prefix.glob("lib*/**/pkgconfig"))),
        "PYTHON": sys.executable,
    }


def test_program(prefix, examples):
    assert "3 passed" in output(prefix / "bin" / "npucc", "test", examples / "gelu.tile")


def test_python_package(prefix, examples, tmp_path):
    """As Python finds it under /usr/local, but for the prefix."""
    folder = prefix / "lib" / f"python3.{sys.version_info.minor}" / "dist-packages"
    script = f"""if True:
        import site
        site.addsitedir("{folder if folder.exists() else prefix / "lib/python3/dist-packages"}")
        import npucc, numpy
        kernel = npucc.compile("{examples}/relu_scale.tile", "host")
        print(npucc._library._name, kernel(numpy.float32([-2, 6]), 0.5))
    """
    text = output(sys.executable, "-I", "-B", "-c", script, cwd=tmp_path, env={})
    assert text.startswith(str(prefix)) and text.endswith("[0. 3.]\n"), text


def test_only_the_api_is_exported(prefix):
    symbols = output("nm", "-D", "--defined-only", "-j", next(prefix.glob("lib*/**/libnpucc.so")))
    header = (prefix / "include" / "npucc.h").read_text()
    header += next(prefix.glob("lib*/**/npucc/calls.h")).read_text()
    assert set(symbols.split()) == set(re.findall(r"\b(npucc_\w+)\(", header))


@needs("c++")
def test_ascend_c_project(prefix, examples, tmp_path):
    project = examples / "ascendc" / "relu_scale"
    output("cmake", "-S", project, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    output("cmake", "--build", tmp_path)
    assert output(tmp_path / "relu_scale") == "0 of 50001 elements are wrong\n"


def test_pkg_config(examples, environment, tmp_path):
    flags = output("pkg-config", "--cflags", "--libs", "npucc", env=environment).split()
    project = examples / "cmake-project"
    output("cc", "-Wall", "-Werror", project / "simulate.c", *flags, "-o", tmp_path / "simulate")
    assert output(tmp_path / "simulate", cwd=project).startswith("y = 12 24 36 in ")


def test_cmake_project_rebuilds_a_changed_kernel(prefix, examples, tmp_path):
    project = shutil.copytree(examples / "cmake-project", tmp_path / "my project")
    build = project / "build"
    output("cmake", "-S", project, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    output("cmake", "--build", build)
    assert output(build / "native") == "y = 12 24 36\n"
    assert output(build / "simulate", cwd=project).startswith("y = 12 24 36 in ")

    kernel = project / "saxpy.tile"
    kernel.write_text(kernel.read_text().replace("+=", "-="))
    output("cmake", "--build", build)
    assert output(build / "native") == "y = 8 16 24\n"


@pytest.mark.parametrize(
    ("llvm_config", "expected"),
    [("llvm-config-61", "llvm-61-dev"), ("/bin/true", "llvm-19-dev")],
    ids=["missing", "unsuitable"],
)
def test_a_wrong_llvm_names_the_package(tmp_path, llvm_config, expected):
    command = ["cmake", "-S", ROOT, "-B", tmp_path, f"-DNPUCC_LLVM_CONFIG={llvm_config}"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode != 0 and f"'{llvm_config}'" in result.stderr
    assert expected in result.stderr


@needs("llvm-config-19")
def test_llvm_is_chosen_by_name(tmp_path):
    chosen = "-DNPUCC_LLVM_CONFIG=llvm-config-19"
    assert "Using LLVM 19" in output("cmake", "-S", ROOT, "-B", tmp_path, chosen)


def test_golden_flow(examples, environment, tmp_path):
    text = output(examples / "golden-flow" / "run.sh", cwd=tmp_path, env=environment)
    assert "c matches output/golden.bin" in text and "0 of 81920 elements differ" in text


def test_man_page_has_every_option(prefix):
    page = (prefix / "share" / "man" / "man1" / "npucc.1").read_text().replace("\\-", "-")
    table = (ROOT / "driver" / "cli" / "options.def").read_text()
    options = re.findall(r'^OPTION\("([^"]+)",.*(?:\n +.*)?"\)$', table, re.MULTILINE)
    assert len(options) > 40 and re.findall(r"^\.BI (\S+)", page, re.MULTILINE) == options


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("tu", "tune"),
        ("run --gol", "--golden"),
        ("k.tile -march = dav", "dav-2201 dav-3510"),
        ("k.tile --dump-after doub", "double-buffer"),
    ],
)
def test_completion(prefix, environment, words, expected):
    script = f"""
        source share/bash-completion/completions/npucc
        COMP_WORDS=(npucc {words}) COMP_CWORD={len(words.split())}
        _npucc; echo "${{COMPREPLY[@]}}"
    """
    assert output("bash", "-c", script, cwd=prefix, env=environment).strip() == expected


@needs("vim")
def test_vim_syntax(prefix, examples, tmp_path):
    setup = f"set runtimepath^={prefix}/share/vim/vimfiles | filetype plugin on | syntax on"
    groups = "map(['kernel', 'f32', 'exp('], {_, w -> synID(search(w), col('.'), 1)})"
    query = f"call writefile(map({groups}, 'synIDattr(v:val, \"name\")'), 'groups')"
    vim = ["vim", "-es", "-N", "-n", "-u", "NONE", "-i", "NONE", "--cmd", setup, "-c", "1"]
    output(*vim, "-c", query, "-c", "quit", examples / "softmax.tile", cwd=tmp_path)
    assert (tmp_path / "groups").read_text().split() == [
        "tileDeclaration",
        "tileType",
        "tileBuiltin",
    ]


def test_vscode_grammar(prefix):
    extension = prefix / "share" / "npucc" / "vscode"
    manifest = json.loads((extension / "package.json").read_text())["contributes"]
    assert json.loads((extension / manifest["languages"][0]["configuration"]).read_text())
    rules = json.loads((extension / manifest["grammars"][0]["path"]).read_text())["patterns"]
    scopes = {"parallel": "keyword.control", "bf16": "support.type", "exp(": "support.function"}
    for text, scope in scopes.items():
        rule = next(rule for rule in rules if re.match(rule.get("match", rule.get("begin")), text))
        assert rule["name"] == f"{scope}.tile"


@needs("dpkg-deb")
def test_debian_package(tmp_path):
    output("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    package = next(tmp_path.glob("npucc_*.deb"))
    depends = output("dpkg-deb", "--field", package, "Depends")
    output("dpkg-deb", "--extract", package, tmp_path / "root")
    usr = tmp_path / "root" / "usr"
    headers = output("readelf", "-d", usr / "bin/npucc", *usr.glob("lib/**/*.so"))
    libraries = set(re.findall(r"NEEDED.*\[(lib[A-Za-z]+)", headers)) - {"libm", "libnpucc"}
    assert "libLLVM" in libraries
    assert all(re.search(rf"{name.lower()}\d", depends) for name in libraries)
    assert "3 passed" in output(usr / "bin/npucc", "test", usr / "share/npucc/examples/gelu.tile")

    caches = usr / "lib/python3/dist-packages/npucc/__pycache__"
    caches.mkdir()
    output("dpkg-deb", "--control", package, tmp_path / "control")
    output(tmp_path / "control/prerm", "remove", env={**os.environ, "DPKG_ROOT": str(usr.parent)})
    assert not caches.exists()

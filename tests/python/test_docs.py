"""Runs what the manual shows. CONTRIBUTING.md gives the conventions; NPUCC_REFRESH=1 rewrites the
pages' output and figures. test_npu_speed*.py check the benchmark's tables."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from conftest import BUILD, EXAMPLES, PROGRAM, ROOT, SANITIZED, TARGETS
from manual import agrees, cells, check_page, excerpt, prose, table_text

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
# What the reference pages call their input.
STAND_INS = {
    "kernel.tile": "gelu.tile",
    "k.tile": "gelu.tile",
    "saxpy.tile": "cmake-project/saxpy.tile",
    "main.c": "cmake-project/native.c",
}
RUN_ELSEWHERE = ("npucc test examples/",)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


class Reader:
    """Follows one page in an empty folder. Each step returns what its block should now say."""

    def __init__(self, folder):
        self.folder = folder
        self.template = None
        (folder / "examples").symlink_to(EXAMPLES)
        (folder / "build").symlink_to(BUILD)
        for name, example in STAND_INS.items():
            shutil.copy(EXAMPLES / example, folder / name)

    def shell(self, command, fails=False):
        environment = {
            **os.environ,
            "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT / "runtime" / "python"),
        }
        result = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=self.folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
            check=False,
        )
        assert (result.returncode != 0) == fails, f"{command}\n{result.stdout}"
        return re.sub(r"(?m) +$", "", result.stdout)

    def follow(self, block):
        if block.language == "console":
            return self.session(block.text)
        if block.language == "table":
            return self.table(block.text)
        if block.language == "tile":
            self.kernel(block.text)
        elif block.language == "python":
            self.script(block.text)
        elif block.text.startswith(("npuir ", ".npuasm ")):
            name = f"shown.{block.text.split()[0].lstrip('.')}"
            (self.folder / name).write_text(block.text)
            self.shell(f"npucc run {name}")
        elif block.language in ("", "sh"):
            self.commands(block.text)
        return block.text

    def kernel(self, source):
        named = re.match(r"// (\w+\.tile)\b", source)
        name = named[1] if named else "shown.tile"
        (self.folder / name).write_text(source)
        if re.search(r"(?m)^test ", source):
            self.shell(f"npucc test {name}")
        elif not named and re.search(r"(?m)^kernel ", source):
            for target in TARGETS:
                self.shell(f"npucc {name} -march={target}")

    def script(self, source):
        if not (SANITIZED and "import npucc" in source):  # Python cannot load a sanitized library
            (self.folder / "shown.py").write_text(source)
            self.shell(f"{sys.executable} -B shown.py")

    def commands(self, text):
        for line in text.replace("\\\n", "").splitlines():
            command = line.split(" #")[0].strip().removeprefix("build/bin/")
            if "OPTIONS" in command:
                self.template = command
            elif SANITIZED and "--via=ascendc" in command:
                continue  # a plain program cannot load a sanitized library
            elif command.startswith(("npucc ", "cc ")) and command not in RUN_ELSEWHERE:
                self.shell(command)

    def session(self, text):
        current = ""
        for command, shown in re.findall(r"(?m)^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text):
            output = self.shell(command, fails=" error: " in shown)
            current += f"$ {command}\n{excerpt(shown, output)}"
        return current

    def table(self, text):
        header, *rows = cells(text)
        if "OPTIONS" in header:
            return table_text(header, [self.timed_row(header, row) for row in rows])
        return text

    def timed_row(self, header, row):
        options = row[header.index("OPTIONS")]
        command = self.template.replace("OPTIONS", " ".join(re.findall(r"`(.*?)`", options)))
        return [
            self.simulated_time(f"{command} -march={title.replace('`', '')}")
            if title.startswith("dav-")
            else cell
            for title, cell in zip(header, row, strict=True)
        ]

    def simulated_time(self, command):
        report = json.loads(self.shell(f"{command} --no-steady --quiet --report -"))
        return f"{report['time_us']:.1f}"


@each_page
def test_commands_kernels_and_figures(page, tmp_path):
    check_page(page, Reader(tmp_path).follow)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page.read_text()))
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page.read_text())):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@each_page
def test_named_files_and_goals_exist(page):
    text = page.read_text()
    folders = "backend|driver|examples|frontend|ir|passes|runtime|scripts|support|tests"
    for path in re.findall(rf"`((?:{folders})/[a-z0-9_./*-]*)[` ]", prose(text)):
        assert list(ROOT.glob(path.rstrip("/"))), path
    goals = re.search(r"(?m)^\.PHONY: (.*)", (ROOT / "Makefile").read_text())[1].split()
    for goal in re.findall(r"(?m)(?:`|^ *)make ([a-z]+)(?=`|$| +[#&A-Z])", text):
        assert goal in goals


def test_the_command_line_page_and_the_help_name_the_same_options(npucc):
    option = re.compile(r"(?<![\w-])(?:--|-fno-)[a-z][a-z0-9-]+")
    commands = ([], ["run"], ["test"], ["tune"], ["targets"])
    known = {name for words in commands for name in option.findall(npucc(*words, "--help").stdout)}
    described = set(option.findall((ROOT / "docs" / "cli.md").read_text()))
    assert described - {"--name", "--npu-arch"} == known - {"--npu-arch"}


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text()
    names = [str(page.relative_to(ROOT)) for page in PAGES if page.name != "README.md"]
    assert [name for name in names if f"]({name}" not in readme] == []


def test_a_stale_figure_is_caught_and_refreshed():
    output = "k on dav-2201\n  time     12.50 us simulated (23125 cycles)\n  bound    GM\n"
    stale = "...\n  time     11.00 us simulated (20350 cycles)\n...\n"
    fresh = excerpt(stale, output)
    assert fresh == "...\n  time     12.50 us simulated (23125 cycles)\n...\n"
    assert not agrees(stale, fresh)
    assert agrees(fresh.replace("12.50", "12.60"), fresh)
    assert not agrees("slots=2", "slots=3")
    with pytest.raises(AssertionError):
        excerpt("...\n  bound    Cube\n", output)

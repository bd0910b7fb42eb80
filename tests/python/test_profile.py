"""The trace, and the report page as a browser draws it."""

import itertools
import json
import os
import re
import shutil
import subprocess

import pytest
from conftest import EXAMPLES

MARKUP = "</script><img src=x onerror=\"document.title='changed'\"> <!-- &amp;"
LOOP = """.npuasm 1
.target dav-2201
.param in x f32[1024]
.aiv
    arg r1, x
top:
    copy_gm_ub.f32 0, r1, 4096
    set_flag MTE2, V, 0
    wait_flag MTE2, V, 0
    vexp.f32 0, 0, 16
    set_flag V, MTE2, 0
    wait_flag V, MTE2, 0
    add r2, r2, 1
    blt r2, {}, top
"""


def trace(npucc, folder, trips):
    (folder / "k.npuasm").write_text(LOOP.format(trips))
    npucc("run", "k.npuasm", "--cores=2", "--timing-only", "--trace=t.json")
    return json.loads((folder / "t.json").read_text())["traceEvents"]


def test_the_trace_has_tracks_lines_and_arrows(npucc, tmp_path):
    events = trace(npucc, tmp_path, 3)
    names = [event["args"].get("name") for event in events if event["ph"] == "M"]
    assert [name for name in names if name] == [
        name for core in range(2) for name in (f"AIV {core}", "S", "V", "MTE2", "MTE3")
    ]
    slices = sorted((e for e in events if e["ph"] == "X"), key=lambda e: (e["tid"], e["ts"]))
    assert [e["args"]["line"] for e in slices if e["name"] == "vexp"] == [10] * 6
    for before, after in itertools.pairwise(slices):
        assert before["tid"] != after["tid"] or before["ts"] + before["dur"] <= after["ts"] + 1e-9

    def under(point):
        inside = (e for e in slices if e["ts"] <= point["ts"] <= e["ts"] + e["dur"])
        return next(e["name"] for e in inside if e["tid"] == point["tid"])

    starts, ends = ([under(e) for e in events if e["ph"] == phase] for phase in "sf")
    arrows = set(zip(starts, ends, strict=True))
    assert arrows == {("copy_gm_ub", "wait for MTE2"), ("vexp", "wait for V")}


def test_the_trace_of_a_long_run_is_bounded_and_says_so(npucc, tmp_path):
    events = trace(npucc, tmp_path, 100000)
    assert len(events) < 150000
    assert sum(event["name"] == "later events are left out" for event in events) == 2


def test_a_function_shares_its_time_among_its_lines(npucc, tmp_path):
    body = "vf_dup.f32 v0, 1\nvf_loop 99\nvf_exp.f32 v0, v0\nvf_next"
    (tmp_path / "k.npuasm").write_text(f".npuasm 1\n.target 351x\n.aiv\nvf_begin\n{body}\nvf_end")
    npucc("run", "k.npuasm", "--cores=1", "--html=r.html")
    data = re.search('application/json">(.*?)</script>', (tmp_path / "r.html").read_text())[1]
    busy = {row[0]: row[4] for row in json.loads(data)["aiv"]["instrs"]}
    assert busy["vf_exp"] == pytest.approx(99 * busy["vf_dup"], rel=0.1)
    assert sum(busy.values()) == pytest.approx(99 * 16, rel=0.05)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs the package chromium")
def test_the_page_draws_every_part_and_keeps_source_as_text(npucc, tmp_path):
    (tmp_path / "k.tile").write_text((EXAMPLES / "softmax.tile").read_text() + f"// {MARKUP}\n")
    npucc("run", "k.tile", "-march=dav-2201", "--html=r.html")
    page = (tmp_path / "r.html").read_text()
    assert not re.search(r"<(script|link|img)[^>]*(src|href)=", page)
    probe = """<script>
        const range = () => byId("range").textContent;
        const before = range();
        byId("zoom-in").click();
        const { width, height } = byId("timeline");
        const pixels = byId("timeline").getContext("2d").getImageData(0, 0, width, height).data;
        const number = (selector) => document.querySelectorAll(selector).length;
        document.body.textContent = JSON.stringify({
            title: document.title, zooms: range() !== before, images: number("img"),
            painted: pixels.filter((byte) => byte).length / pixels.length,
            last: [...document.querySelectorAll("#source td")].at(-1).textContent,
            busy: number("#source .bar span"), buffers: number(".buffer"),
            points: number("#roofline circle"),
            added: [...document.querySelectorAll("#ir .added")].map((e) => e.textContent).join(),
        }).replace(/[<>&]/g, (c) => `\\\\u00${c.charCodeAt(0).toString(16)}`);
    </script>"""
    (tmp_path / "probe.html").write_text(page.replace("</body>", probe + "</body>"))
    browser = ["chromium", "--headless", "--disable-gpu", f"--user-data-dir={tmp_path}/profile"]
    browser += ["--no-first-run", "--disable-background-networking", "--disable-component-update"]
    if os.geteuid() == 0:
        browser.append("--no-sandbox")  # Chromium will not start as root otherwise
    dom = subprocess.run(
        [*browser, "--dump-dom", (tmp_path / "probe.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    ).stdout
    seen = json.loads(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1])
    assert (seen["title"], seen["images"]) == ("softmax: npucc report", 0)
    assert seen["last"] == f"// {MARKUP}"
    assert seen["zooms"] and seen["painted"] > 0.05
    assert min(seen["busy"], seen["buffers"], seen["points"]) >= 2
    assert "set_flag" in seen["added"]


def test_advice_suits_the_bound(npucc):
    few_tiles = npucc("run", EXAMPLES / "softmax.tile", "--set=M=64", "--set=N=1000").stdout
    assert "waiting; the busiest resource is at" in few_tiles and "get no iteration" in few_tiles
    sizes = [f"--set={name}=8192" for name in "MNK"]
    in_l2 = npucc("run", EXAMPLES / "matmul.tile", *sizes, "--timing-only").stdout
    assert "bound    L2" in in_l2 and "use larger tiles" in in_l2

"""Reads a Markdown page as code blocks and tables, and compares its output with the program's."""

import os
import re
import textwrap
from dataclasses import dataclass

NUMBER = re.compile(r"0x[0-9a-f]+|\d+(?:\.\d+)?(?:e[-+]\d+)?")
BLOCK = re.compile(
    r"^```(?P<language>\w*)\n(?P<fenced>(?:.*\n)*?)```$"
    r"|(?<=\n\n)(?P<indented>(?:    .*\n)+)"
    r"|(?P<table>(?:^\|.*\n)+)",
    re.MULTILINE,
)
DRIFT = 0.03
REFRESH = bool(os.environ.get("NPUCC_REFRESH"))


@dataclass(frozen=True)
class Block:
    language: str  # "table" for a table
    text: str
    span: tuple[int, int]


def blocks(page):
    for match in BLOCK.finditer(page):
        part = match.lastgroup
        language = "table" if part == "table" else match["language"] or ""
        yield Block(language, textwrap.dedent(match[part]), match.span(part))


def check_page(page, follow):
    """Holds each block to what `follow` returns for it, or with NPUCC_REFRESH rewrites it."""
    text = page.read_text()
    results = [(block, follow(block)) for block in blocks(text)]
    changed = [(block, current) for block, current in results if current != block.text]
    if REFRESH and changed:
        for block, current in reversed(changed):
            text = text[: block.span[0]] + current + text[block.span[1] :]
        page.write_text(text)
        return
    for block, current in changed:
        assert agrees(block.text, current), f"The page shows\n{block.text}\nnot\n{current}"


def check_table(page, header, *rows):
    """Likewise for the one table that has this header."""

    def is_wanted(block):
        return block.language == "table" and cells(block.text)[0] == list(header)

    assert any(map(is_wanted, blocks(page.read_text()))), f"{page.name} has no table {header}"
    check_page(page, lambda block: table_text(header, rows) if is_wanted(block) else block.text)


def prose(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page)


def cells(table):
    header, _rule, *rows = table.splitlines()
    return [[cell.strip() for cell in row.strip("|").split("|")] for row in (header, *rows)]


def table_text(header, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def excerpt(shown, output):
    """The lines of `output` that `shown` stands for, where a `...` line skips any number of them.

    Lines are recognised whatever their numbers, but those that match exactly are preferred.
    """
    lines = shown.splitlines()
    if "..." not in map(str.strip, lines):
        return output
    for spell in (re.escape, any_numbers):
        parts = (r"(?:.*\n)*?" if line.strip() == "..." else f"({spell(line)})\n" for line in lines)
        if match := re.fullmatch("".join(parts), output):
            found = iter(match.groups())
            return "".join(f"{line if line.strip() == '...' else next(found)}\n" for line in lines)
    raise AssertionError(f"The page shows\n{shown}\nbut the program printed\n{output}")


def any_numbers(line):
    words = (re.sub(r"(\\ )+", " +", re.escape(part)) for part in NUMBER.split(line))
    return f"(?:{NUMBER.pattern})".join(words)


def agrees(shown, current):
    """Whether two texts differ only in rounding errors, and in figures that drifted a little."""
    shown, current = (re.sub(r"largest error [^)]*", "", text) for text in (shown, current))
    if [part.split() for part in NUMBER.split(shown)] != [
        part.split() for part in NUMBER.split(current)
    ]:
        return False
    pairs = zip(NUMBER.finditer(shown), NUMBER.findall(current), strict=True)
    return all(old[0] == new or is_near(old[0], shown[old.end() :], new) for old, new in pairs)


def is_near(old, unit, new):
    if unit.startswith("%"):
        return abs(float(old) - float(new)) <= 100 * DRIFT
    is_figure = "." in old or unit.startswith((" cycles", " GB/s"))
    return is_figure and abs(float(old) - float(new)) <= DRIFT * float(old)

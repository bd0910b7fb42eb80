"""Random programs of bare instructions, as `double-buffer` receives them.

They use every path in any order, under loops and branches that may not run, which is more than
instruction selection ever asks of the passes after it. Each tile is one f16 fractal.
"""

import random

ROWS = 6
HEADER = """npuir 1
after tidy
part {part}
{uses_cube}
kernel scrambled(in %x: f16[{rows}, 2, 256], inout %w: f16[{rows}, 2, 256], scalar %k: i32) {{
%half = sub_block
%other = sub 1, %half
%own_bytes = mul %half, 256
"""
BYTES = {"UB": 512, "GM": 512, "L1": 512, "L0A": 512, "L0B": 512, "L0C": 1024}
FIX_SHAPE = "m=16, n=16, src_rows=16, dst_pitch=16"


class Generator:
    def __init__(self, seed, part, mixed):
        self.random = random.Random(seed)
        self.mixed = mixed
        self.direct = part == "950PR"
        self.lines = [HEADER.format(part=part, uses_cube="uses_cube" * mixed, rows=ROWS)]
        self.filled = []  # (memory, name) of the buffers in scope
        self.indices = ["%k"]
        self.count = 0

    def value(self, text):
        self.count += 1
        self.lines.append(f"%v{self.count} = {text}")
        return f"%v{self.count}"

    def varying(self, modulus):
        total = self.value(f"add {self.random.choice(self.indices)}, {self.random.randrange(5)}")
        return self.value(f"mod {total}, {modulus}")

    def window(self, tensor, halves):
        kinds = [lambda: self.random.randrange(ROWS), lambda: self.varying(ROWS)]
        if len(self.indices) > 1:
            kinds.append(lambda: self.random.choice(self.indices[1:]))
        row = self.random.choice(kinds)()
        return self.value(
            f"window {tensor}[{row}, {self.random.choice(halves)}, 0] lengths [1, 1, 256]"
        )

    def source(self, memory):
        names = [name for held_in, name in self.filled if held_in == memory]
        if names and self.random.random() < 0.8:
            return self.random.choice(names[-4:])
        return self.fill(memory, self.buffer(memory))

    def buffer(self, memory, attributes=""):
        size = BYTES[memory] * self.random.choice([1, 1, 2])
        return self.value(f"buffer {memory} bytes={size} {attributes}")

    def unit(self, text):
        self.lines.append(text)

    def fill(self, memory, target):
        getattr(self, f"fill_{memory.lower()}")(target)
        self.filled.append((memory, target))
        return target

    def fill_ub(self, target):
        way = self.random.randrange(6 if self.mixed else 4)
        if way == 0 and (source := self.source("UB")) != target:
            self.unit(f"copy_ub_ub {target}, {source}, blocks=16 on aiv")
        elif way == 4:
            self.unit(f"copy_gm_ub.f16 {target}, {self.source('GM')}, length=512 on aiv")
        elif way == 5 and self.direct:
            self.unit(
                f"fix_ub.f32.f32 {target}, {self.source('L0C')}, {FIX_SHAPE}, receiver=2 on aic"
            )
        else:
            window = self.window(self.random.choice(["%x", "%w"]), ["%half", "%other"])
            self.unit(f"copy_gm_ub.f16 {target}, {window}, length=512 on aiv")

    def fill_gm(self, target):
        if self.random.random() < 0.5:
            self.unit(f"fix_gm.f16.f32 {target}, {self.source('L0C')}, {FIX_SHAPE} on aic")
        else:
            source = self.source("UB")
            part = self.value(f"offset {target}, %own_bytes")
            self.unit(f"copy_ub_gm.f16 {part}, {source}, length=256 on aiv")

    def fill_l1(self, target):
        way = self.random.randrange(4)
        if way == 0 and self.direct:
            source = self.source("UB")
            part = self.value(f"offset {target}, %own_bytes")
            self.unit(f"copy_ub_l1 {part}, {source}, blocks=8 on aiv")
            return
        source = (
            self.source("GM") if way == 1 else self.window(self.random.choice(["%x", "%w"]), [0, 1])
        )
        self.unit(f"copy_gm_l1 {target}, {source}, blocks=16 on aic")

    def fill_l0a(self, target):
        self.unit(f"load_l0a.f16 {target}, {self.source('L1')}, count=1 on aic")

    def fill_l0b(self, target):
        self.unit(f"load_l0b.f16 {target}, {self.source('L1')}, count=1 on aic")

    def fill_l0c(self, target):
        operands = f"{self.source('L0A')}, {self.source('L0B')}"
        self.unit(f"mmad.f16 {target}, {operands}, m=16, k=16, n=16 on aic")

    def memory(self):
        return self.random.choice([*BYTES, "UB", "UB"]) if self.mixed else "UB"

    def define(self, _depth):
        memory = self.memory()
        self.fill(memory, self.buffer(memory))

    def overwrite(self, _depth):
        if self.filled:
            self.fill(*self.random.choice(self.filled))

    def store(self, _depth):
        if self.mixed and self.random.random() < 0.4:
            source = self.source("L0C")
            self.unit(f"fix_gm.f16.f32 {self.window('%w', [0, 1])}, {source}, {FIX_SHAPE} on aic")
        else:
            source = self.source("UB")
            self.unit(f"copy_ub_gm.f16 {self.window('%w', ['%half'])}, {source}, length=512 on aiv")

    def move_element(self, _depth):
        element = self.value(f"load_ub.i16 {self.source('UB')} on aiv")
        self.unit(f"store_ub.i16 {self.source('UB')}, {element} on aiv")

    def body(self, opening, depth, start=None):
        self.lines.append(opening + " {")
        known = len(self.filled)
        if start:
            start()
        self.statements(depth + 1, self.random.randrange(1, 5))
        del self.filled[known:]

    def loop_head(self, trips):
        self.count += 1
        self.indices.append(f"%i{self.count}")
        return f"for {self.indices[-1]} = 0 to {trips}"

    def loop(self, depth):
        self.body(self.loop_head(self.random.choice([ROWS, self.varying(ROWS)])), depth)
        self.lines.append("}")
        self.indices.pop()

    def branch(self, depth):
        self.body("if " + self.value(f"eq {self.varying(2)}, 0"), depth)
        if self.random.random() < 0.5:
            self.body("} else", depth)
        self.lines.append("}")

    def skewed_loop(self, depth):
        """An early stage fills a ring, and a later one uses what it filled `lag` runs ago."""
        lag = self.random.randrange(1, 3)
        trips = self.varying(ROWS - lag + 1)
        self.lines.append(self.loop_head(self.value(f"add {trips}, {lag}")) + " {")
        memory = self.memory()
        ring = self.buffer(memory, f"min_slots={lag + 1}")
        earlier = self.value(f"slot {ring} lag={lag}")
        stages = [
            (self.value(f"lt {self.indices[-1]}, {trips}"), lambda: self.fill(memory, ring)),
            (
                self.value(f"ge {self.indices[-1]}, {lag}"),
                lambda: self.filled.append((memory, earlier)),
            ),
        ]
        self.random.shuffle(stages)
        for condition, start in stages:
            self.body(f"if {condition}", depth + 1, start)
            self.lines.append("}")
        self.lines.append("}")
        self.indices.pop()

    def statements(self, depth, count):
        kinds = [self.define, self.overwrite, self.store] * 3 + [self.move_element]
        if depth < 3:
            kinds += [self.loop, self.loop, self.branch, self.skewed_loop] * (
                3 if depth == 0 else 1
            )
        for _ in range(count):
            self.random.choice(kinds)(depth)


def random_schedule(seed, part, mixed):
    generator = Generator(seed, part, mixed)
    generator.statements(0, generator.random.randrange(1, 5))
    return "\n".join([*generator.lines, "}\n"])

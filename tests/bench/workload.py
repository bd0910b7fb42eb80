"""Launches of the LLM kernels in examples/ at production sizes, each with a bound and a goal."""

from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from npu_cases import A2, A5, ROOT, TARGETS, Report, Sizes, fixed, run_file

LAUNCH_US = 5
# In a microsecond: bytes at GM's nominal rate, and multiply-adds at the Cube's f16 rate.
PEAKS = {A2: (1.8e6, 24 * 4096 * 1850), A5: (1.6e6, 32 * 4096 * 1650)}


@dataclass(frozen=True)
class Launch:
    kernel: str
    sizes: Sizes
    goals: tuple[float, float]  # times the bound, on each of TARGETS
    bytes: float = 0  # the least that must pass GM
    macs: float = 0
    values: tuple[str, ...] = ()  # of the tensors that steer it, as --set takes them

    @property
    def name(self) -> str:
        return " ".join([self.kernel, *(f"{name}={size}" for name, size in self.sizes.items())])

    @property
    def file(self) -> Path:
        return next((ROOT / "examples").glob(f"*/{self.kernel}.tile"))

    def goal(self, target: str) -> float:
        return self.goals[TARGETS.index(target)]

    def bound_us(self, target: str) -> float:
        bytes_rate, macs_rate = PEAKS[target]
        return LAUNCH_US + max(self.bytes / bytes_rate, self.macs / macs_rate)

    def ratio(self, report: Report, target: str) -> float:
        return float(report["time_us"]) / self.bound_us(target)

    def time(self, program: Path, target: str) -> Report:
        settings = [f"--set={value}" for value in self.values]
        options = f"-march={target}", *fixed(self.sizes), *settings, "--timing-only"
        return run_file(program, self.file, *options)


def offsets(*lengths: int) -> list[int]:
    return list(accumulate(lengths, initial=0))


SEQUENCES = (4000, 37, 1500, 2055, 600)
VOCABULARY = 152064

# fmt: off
LAUNCHES = (
    Launch("attention_varlen", {"T": 4096, "HK": 8}, (2.7, 1.4), macs=32 * 4096**2 * 128,
           values=("cu=[0, 4096]",)),
    Launch("attention_varlen", {"T": 8192, "HK": 2}, (2.8, 1.5),
           macs=8 * sum(n * n for n in SEQUENCES) * 128, values=(f"cu={offsets(*SEQUENCES)}",)),
    Launch("attention_backward", {"H": 16, "S": 4096}, (3.0, 1.8), macs=16 * 4096**2 * 128 * 2.5),
    Launch("paged_decode", {"B": 32, "HK": 8, "P": 4096}, (1.6, 1.15), 32 * 2048 * 8 * 512,
           values=("MP=128", "table=permutation(4096)", f"lens={[2048] * 32}")),
    Launch("sparse_mla", {"B": 64, "H": 64, "N": 131072}, (3.0, 2.5), 64 * 2048 * 1152,
           values=("S=2048", "picks=permutation(131072)")),
    Launch("cache_store", {"HK": 8, "SLOTS": 16384}, (1.2, 1.2), 8192 * 8192,
           values=("T=8192", "slot=permutation(16384)")),
    Launch("moe_gate", {"T": 8192, "E": 256}, (4.5, 2.2), 8192 * 1024),
    Launch("moe_route", {}, (10, 8), 32768 * 8, values=("N=32768", "expert=randint(0, 256)")),
    Launch("moe_combine", {"R": 16384, "H": 7168}, (1.25, 1.15), 18432 * 7168 * 2,
           values=("T=2048", "row=permutation(16384)")),
    Launch("grouped_gemm", {"M": 8192, "N": 1536, "K": 2048}, (1.6, 1.35), macs=8192 * 1536 * 2048,
           values=("E=8", f"offsets={offsets(3000, 0, 17, 1100, 2048, 500, 1, 1526)}")),
    Launch("w4a16", {"M": 16, "N": 8192, "G": 64}, (4.2, 2.0), 8192 * 4096),
    Launch("w4a16", {"M": 4096, "N": 8192, "G": 64}, (1.45, 1.15), macs=4096 * 8192**2),
    Launch("fp8_gemm", {"M": 4096, "N": 4096, "G": 56}, (2.5, 0.9), macs=4096**2 * 7168),
    Launch("fp8_quant", {"M": 8192, "G": 56}, (2.5, 1.1), 8192 * 7168 * 3),
    Launch("sample", {"B": 64, "V": VOCABULARY}, (5, 2.5), 64 * VOCABULARY * 4),
    Launch("token_bitmask", {"B": 256, "W": 4752}, (1.15, 1.15), 256 * VOCABULARY * 8),
    Launch("dropout", {"N": 1 << 20}, (10, 3), 5 << 22),
    Launch("rope_interleaved", {"T": 8192, "H": 40}, (1.8, 1.1), 8192 * 40 * 512),
    Launch("rope_strided", {"T": 8192, "H": 40}, (1.8, 1.1), 8192 * 40 * 512),
    Launch("cross_entropy", {"V": VOCABULARY}, (2.0, 1.3), 768 * VOCABULARY * 4,
           values=("M=768", f"label=randint(0, {VOCABULARY})")),
    Launch("rmsnorm_backward", {"M": 4096, "H": 16384}, (1.8, 1.15), 4096 * 16384 * 6),
    Launch("gated_delta", {"H": 96, "S": 4096}, (9, 5), 96 * 4096 * 1024),
    Launch("pick_columns", {"M": 1024, "N": 4096}, (1.6, 1.2), 1024 * 5120 * 4,
           values=("J=1024", "columns=randint(0, 4096)")),
    Launch("conv_rows", {"N": 4, "H": 16, "W": 96, "CI": 512, "CO": 6144}, (1.35, 1.15),
           macs=4 * 16 * 96 * 512 * 6144 * 9),
    Launch("plain_softmax", {"M": 65536, "N": 1024}, (1.1, 1.1), 8 << 26),
    Launch("plain_softmax", {"M": 512, "N": 131072}, (1.4, 1.3), 8 << 26),
    Launch("plain_layernorm", {"M": 4096, "N": 16384}, (1.5, 1.1), 4 << 26),
    Launch("plain_argmax", {"B": 64, "V": VOCABULARY}, (1.5, 1.15), 64 * VOCABULARY * 4),
    Launch("plain_argmax", {"B": 1, "V": VOCABULARY}, (2.5, 1.3), VOCABULARY * 4),
    Launch("plain_linear", {"M": 8192, "N": 8192, "K": 8192}, (1.35, 1.05), macs=8192**3),
    Launch("plain_linear", {"M": 16, "N": 8192, "K": 8192}, (1.4, 1.2), 2 * 8192**2),
    Launch("plain_bmm", {"B": 16384, "M": 16, "N": 16, "K": 64}, (1.6, 1.4), 16384 * 4608),
    Launch("plain_attention", {"H": 8, "S": 8192}, (4.5, 2.0), macs=8 * 8192**2 * 256),
)
# fmt: on

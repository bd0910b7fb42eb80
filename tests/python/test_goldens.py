"""Every example against a NumPy formula, on every target. Nothing here comes from the compiler:
NumPy makes the inputs, computes in float64, and does the comparing."""

from functools import lru_cache

import goldens_basic  # noqa: F401
import goldens_workload  # noqa: F401
import numpy as np
import pytest
from conftest import EXAMPLES, TARGETS
from goldens import BF16, GOLDENS, Random, wide

SOURCES = {
    path.stem: path
    for path in EXAMPLES.glob("**/*.tile")
    if "\ntest " in path.read_text()
    and not (path.parent / "CMakeLists.txt").exists()
    and not (path.parent / "run.sh").exists()
}
ULPS = {np.float32: 2e-5, np.float16: 2**-10, BF16: 2**-7}


@lru_cache(1)  # the targets of one case run in a row
def case_of(formula, *variant):
    return formula(Random(), *variant)


def test_every_example_has_a_golden():
    assert set(GOLDENS) == set(SOURCES)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("example", "formula", "variant"),
    [
        pytest.param(example, formula, variant, id="-".join(map(str, [example, *variant])))
        for example, cases in GOLDENS.items()
        for formula, variant in cases
    ],
)
def test_example(npucc, tmp_path, example, formula, variant, target):
    case = case_of(formula, *variant)
    options = [*case.options, *(f"--out={name}={name}.npy" for name in case.outputs)]
    for name, values in case.inputs.items():
        np.save(tmp_path / f"{name}.npy", values)
        options.append(f"--in={name}={name}.npy")
    npucc("run", SOURCES[example], f"-march={target}", "--no-check", *options)

    for name, (dtype, expected) in case.outputs.items():
        found = np.load(tmp_path / f"{name}.npy")
        assert (found.dtype, found.shape) == (
            np.float32 if dtype is BF16 else dtype,
            expected.shape,
        )
        rtol = ULPS.get(dtype, 0)
        np.testing.assert_allclose(wide(found), expected, rtol, case.atol, equal_nan=False)

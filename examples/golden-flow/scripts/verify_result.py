"""verify_result.py OUTPUT GOLDEN: the check that `npucc run --golden` makes, as a script."""

import sys

import numpy as np

output, golden = (np.fromfile(path, np.float32) for path in sys.argv[1:3])
if output.size != golden.size:
    sys.exit(f"expected {golden.size} elements, found {output.size}")
wrong = np.count_nonzero(~np.isclose(output, golden, rtol=1e-4, atol=1e-4, equal_nan=True))
print(f"{wrong} of {golden.size} elements differ")
sys.exit(1 if wrong else 0)

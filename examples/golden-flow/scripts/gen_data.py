"""Writes input/*.bin and output/golden.bin for matmul_leakyrelu.tile."""

from pathlib import Path

import numpy as np

M, N, K = 256, 320, 128

random = np.random.default_rng(0)
a = random.uniform(-1, 1, (M, K)).astype(np.float16)
b = random.uniform(-1, 1, (K, N)).astype(np.float16)
bias = random.uniform(-1, 1, N).astype(np.float32)
z = a.astype(np.float32) @ b.astype(np.float32) + bias

Path("input").mkdir(exist_ok=True)
Path("output").mkdir(exist_ok=True)
a.tofile("input/a.bin")
b.tofile("input/b.bin")
bias.tofile("input/bias.bin")
np.where(z >= 0, z, z * 0.001).astype(np.float32).tofile("output/golden.bin")

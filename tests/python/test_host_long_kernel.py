"""A long kernel is compiled in parts, between which scalars and tiles must survive."""


def long_kernel(steps):
    body = "".join(
        f"""let s{n} = x[r, {n % 7}] + s{n // 2};
        let f{n} = f32(s{n} % 5) + f{n // 3};
        let b{n} = s{n} > s{n // 4};
        if b{n // 2} {{ t += s{n // 3}; }}
        y[r, :] = t - i32(f{n // 2});
        t += y[r, {n % 9}];
        """
        for n in range(1, steps)
    )
    return f"""kernel long(in x: i32[M, N], out y: i32[M, 9]) {{
        parallel for r in 0..M {{
            let s0 = r; let f0 = f32(r); let b0 = r > 1;
            var t = x[r, 0:9];
            {body}
            y[r, :] = t + x[r, {steps}];
        }}
    }}"""


def test_values_and_errors_cross_parts(npucc, tmp_path):
    (tmp_path / "k.tile").write_text(long_kernel(40))
    assert npucc("k.tile", "--emit=c").stdout.count("static int32_t part") >= 2
    npucc("run", "k.tile", "-march=host", "--set=M=5", "--set=N=41")
    failed = npucc(
        "run", "k.tile", "-march=host", "--no-check", "--set=M=5", "--set=N=40", status=3
    )
    assert f"k.tile:{4 + 6 * 39 + 2}:" in failed.stderr

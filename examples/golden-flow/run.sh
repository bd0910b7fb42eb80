#!/bin/sh
# run.sh [TARGET]: generate data, compile, run and verify, in the current folder.
set -eu
here=$(dirname "$0")
python=${PYTHON:-python3}

"$python" "$here/scripts/gen_data.py"
npucc "$here/../matmul_leakyrelu.tile" -march="${1:-dav-2201}" -o kernel.npubc
# Raw files have no shapes, but their sizes settle N, then K, then M.
npucc run kernel.npubc --in a=input/a.bin --in b=input/b.bin --in bias=input/bias.bin \
    --out c=output/output.bin --golden c=output/golden.bin
"$python" "$here/scripts/verify_result.py" output/output.bin output/golden.bin

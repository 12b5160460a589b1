#!/usr/bin/env bash
# Every GPU test and benchmark, or just the named parts: benchmarks/gpu.sh [PART ...]
# Needs the cuda, mpi and test extras, NCCL, PyTorch, JAX with optax, scikit-learn, and the MNIST and
# Fashion-MNIST files. ADULT is the folder of UCI Adult. Nothing else may be using the card.
set -uo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}

run() {
    case $1 in
        tests) "$python" -m pytest -q -m gpu --numprocesses 12 ;;
        streaming) "$python" -m benchmarks.streaming host ;;
        checkpoints) "$python" -m benchmarks.checkpoints --device cuda ;;
        tables) "$python" -m benchmarks.tables ${ADULT:+--adult "$ADULT"} ;;
        *) "$python" -m "benchmarks.$1" ;;
    esac
}

[ $# -gt 0 ] || set -- tests steps accuracy pretraining command memory epochs sweep tables streaming checkpoints
status=0
for part in "$@"; do
    echo "== $part"
    run "$part" || status=1
done
exit $status

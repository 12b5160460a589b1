#!/usr/bin/env bash
# Every GPU test and benchmark, or just the named parts: benchmarks/gpu.sh [PART ...]
# Needs the cuda, mpi and test extras, NCCL, compute-sanitizer, PyTorch, JAX with optax, scikit-learn, and the
# files that data/README.md lists. SUITES has a folder for each suite of whole jobs. Nothing else may be using the card.
set -uo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
cores=$(getconf _NPROCESSORS_ONLN)
cores=$((cores < 16 ? cores : 16))
pytest=("$python" -m pytest -m gpu)

# Runs a function once for each further argument, all at once. Each line of output starts with its argument.
side_by_side() {
    local jobs=() job status=0
    for job in "${@:2}"; do
        (OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 "$1" "$job" 2>&1 | sed -u "s|^|[$job] |") &
        jobs+=($!)
    done
    for job in "${jobs[@]}"; do wait "$job" || status=1; done
    return $status
}

# The tests, with the card held to an older one's limits. Those of kills and ranks take longest, and have no
# kernel that the others lack.
held() {
    NETTRAIN_CARD=$1 "${pytest[@]}" -v --tb=short -p no:cacheprovider \
        --numprocesses $(((cores + 1) / 2)) --dist worksteal \
        --ignore tests/commands/test_kills.py --ignore tests/parallel
}

# One shard of the table of cases. The bindings' search for the driver's functions would count as API errors.
sanitized() {
    compute-sanitizer "${tool[@]}" --error-exitcode 1 --report-api-errors no --print-limit 5 \
        --destroy-on-device-error kernel --show-backtrace device --launch-timeout 120 \
        --port $((49152 + 100 * ${1%/*})) --max-connections 64 \
        "${pytest[@]}" -v --tb=short -p no:cacheprovider -p tests.cuda.sanitizing --shard "$1" "${tests[@]}"
}

memcheck() {
    local tool=(--tool memcheck --padding 256)
    local tests=(
        tests/engine/test_cases.py tests/cuda/test_paths.py::test_each_path_matches_the_cpu
        tests/cuda/test_images.py tests/backends/test_operations.py::test_narrow_convolutions_agree_in_our_own_kernels
    )
    side_by_side sanitized $(seq -f "%g/$cores" "$cores")
}

racecheck() {
    local tool=(--tool racecheck --racecheck-num-workers 2) tests=(tests/cuda/own_kernels.py)
    side_by_side sanitized $(seq -f "%g/$cores" "$cores")
}

run() {
    case $1 in
        tests) "$python" -m pytest -q -m gpu --numprocesses 12 ;;
        held) side_by_side held ${CARDS:-sm_75 sm_80 sm_89} ;;
        memcheck | racecheck) "$1" ;;
        steps) "$python" -m benchmarks.steps gpu ;;
        configs) "$python" -m benchmarks.jobs configs configs ;;
        tables | text | forecast) "$python" -m benchmarks.jobs "$1" "${SUITES:?the folder of the suites}/$1" ;;
        streaming) "$python" -m benchmarks.features.streaming host ;;
        checkpoints | generating) "$python" -m "benchmarks.features.$1" --device cuda ;;
        *) "$python" -m "benchmarks.features.$1" ;;
    esac
}

[ $# -gt 0 ] || set -- tests held memcheck racecheck \
    steps configs tables text forecast ragged pretraining command memory epochs sweep streaming checkpoints generating
# Without a GPU the tests would skip, and seem to pass.
"$python" -c 'from nettrain.backends import why_no_gpu; raise SystemExit(why_no_gpu())' || exit
status=0
for part in "$@"; do
    echo "== $part"
    run "$part" || status=1
done
exit $status

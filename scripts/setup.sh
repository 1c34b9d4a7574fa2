#!/usr/bin/env bash
# Make .venv and install pcdet-lite into it, editable. Does nothing when the build's inputs are unchanged.
set -euo pipefail
shopt -s nullglob
cd "$(dirname "$0")/.."

installed_torch() { echo .venv/lib/python*/site-packages/torch-*.dist-info; }
fingerprint() { cat scripts/setup.sh pyproject.toml CMakeLists.txt ops/cpu/* ops/common/* <(installed_torch; pwd -P) | cksum; }

# pip's arguments for the newest torch that this machine's NVIDIA driver and GPU can run.
torch_for_driver() {
    local cuda oldest_gpu
    cuda=$(nvidia-smi 2>/dev/null | sed -nE 's/.*CUDA[A-Z ]* Version *: *([0-9]+).*/\1/p') || true
    oldest_gpu=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | sort -n | head -n 1) || true
    if [[ $cuda == 11 || $oldest_gpu == [56].? ]]; then
        echo "torch==2.7.1 --index-url https://download.pytorch.org/whl/cu118"
    elif [[ $cuda == 12 || $oldest_gpu == 7.[02] ]]; then
        echo "torch==2.10.0" # the last whose default build is for CUDA 12
    else
        echo "torch==2.13.0"
    fi
}

extras_for_torch() {
    case $(.venv/bin/python -W ignore -c "import torch; print(torch.version.cuda)") in
    11.*) echo dev,cu118 ;;
    12.*) echo dev,cu12 ;;
    13.*) echo dev,cu13 ;;
    # The tests compile the CUDA kernels even where there is no GPU.
    *) [[ $(uname) == Linux ]] && echo dev,cu12 || echo dev ;;
    esac
}

stamp=.venv/.installed
[[ -f $stamp && $(<"$stamp") == "$(fingerprint)" ]] && exit 0

echo "Installing pcdet-lite into .venv" >&2
if [[ ! -x .venv/bin/pip ]]; then
    if ! "${PYTHON:-python3}" -c "import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))"; then
        echo "pcdet-lite needs Python 3.11, 3.12 or 3.13. Name one, as in: PYTHON=python3.11 $0" >&2
        exit 2
    fi
    "${PYTHON:-python3}" -m venv .venv
fi
install() { PATH="$PWD/.venv/bin:$PATH" .venv/bin/python -m pip install --no-compile --quiet --disable-pip-version-check "$@"; }
# A torch that the user put into .venv stays.
[[ $(installed_torch) ]] || install $(torch_for_driver)
install scikit-build-core nanobind cmake ninja
built=$(fingerprint)
install --no-build-isolation --config-settings=build-dir=build --editable ".[$(extras_for_torch)]"
# On all cores, where pip would take one. Some packages ship files for other Pythons, which do not compile.
.venv/bin/python -m compileall -qq -j0 .venv/lib pcdet_lite || true
echo "$built" >"$stamp"

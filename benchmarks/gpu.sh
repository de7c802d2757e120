#!/usr/bin/env bash
# Runs the GPU tests, both paper.yaml configs for a few epochs, and the throughput table.
# It downloads nothing. Arguments go to pytest.
set -uo pipefail
cd "$(dirname "$0")/.."

python3 -c 'import torch; print(torch.cuda.get_device_name(), "torch", torch.__version__)' || exit
# Each step runs even if an earlier one fails, since GPU time is scarce.
status=0
python3 -m pytest -m gpu "$@" || status=1
python3 benchmarks/paper_configs.py || status=1
python3 benchmarks/throughput.py --compile || status=1
exit $status

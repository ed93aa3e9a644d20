#!/usr/bin/env bash
# Install the last commit into a new environment, and run the main jobs without and with the `train` extra.
#
#     tests/check_install.sh wheel|git [PYTHON]
#
# To test one release of torch, set TORCH to a requirement such as `torch==2.6.0`.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
"${2:-python3}" -m venv environment
PATH=$scratch/environment/bin:$PATH
unset PYTHONPATH

source="git+file://$repository"
if [ "$1" = wheel ]; then
    pip wheel --quiet --no-deps "$source"
    source="file://$(ls "$scratch"/gtbuild-*.whl)"
fi

# A researcher's folder, whose own modules must not be taken for ours.
mkdir -p project/models
cd project
echo 'raise SystemExit("the wrong module was imported")' | tee cli.py >models/__init__.py
export PYTHONPATH=$PWD

pip install --quiet "gtbuild @ $source"
for job in scale-maps homographies; do
    gtbuild $job --dataset demo --workers 2
    gtbuild verify shards/demo-$job
    gtbuild preview shards/demo-$job --out previews --count 1
done
gtbuild audit --dataset demo --out audit
gtbuild export shards/demo-scale-maps --format coco --out coco
(cli train --data shards/demo-scale-maps 2>&1 || true) | grep 'needs the `train` extra'

pip install --quiet ${TORCH:+"$TORCH"} "gtbuild[train] @ $source"
for job in scale-maps homographies; do
    cli train --data shards/demo-$job --out runs/$job --max-steps 2 --workers 1
    cli evaluate runs/$job --data shards/demo-$job
done
cli predict runs/scale-maps shards/demo-scale-maps/*-input/test/images --out predictions
cli predict runs/homographies shards/demo-homographies/*-input/Image_subsets/C?/0019.jpg --out scene
echo "All ran on $(python --version), installed from $1."

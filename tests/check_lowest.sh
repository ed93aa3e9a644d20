#!/usr/bin/env bash
# Install the lowest version of every dependency that setup.cfg allows, and run the main jobs with them.
#
#     tests/check_lowest.sh [EXTRA]
#
# With EXTRA `train`, it also trains, evaluates and predicts; CI leaves that out, since torch takes
# many minutes to download. PYTHON chooses the interpreter.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$repository"
"${PYTHON:-python$(cat .python-version)}" -m venv "$scratch/environment"
cd "$scratch"
PATH=$scratch/environment/bin:$PATH
unset PYTHONPATH

sed -n 's/^ \+\([A-Za-z0-9_-]\+\)>=\([0-9.]\+\)$/\1==\2/p' "$repository/setup.cfg" >lowest.txt
# From a copy, so that no earlier build folder adds files that are gone.
mkdir source
git -C "$repository" ls-files -z | tar -C "$repository" --null --files-from - -c | tar -C source -x
pip install --quiet --no-compile --constraint lowest.txt pytest "./source${1:+[$1]}"

for job in scale-maps homographies; do
    gtbuild $job --dataset demo --workers 2
    gtbuild verify shards/demo-$job
    gtbuild preview shards/demo-$job --out previews --count 1
done
for released in "$repository"/tests/released/*-1; do
    gtbuild preview "$released" --out previews --count 1
done
gtbuild audit --dataset demo --out audit --workers 1
gtbuild export shards/demo-scale-maps --format csrnet --out csrnet --workers 1
python -c "import glob, h5py; assert h5py.File(glob.glob('csrnet/test/*/*.h5')[0])['density'][()].sum() > 1"

# Own data, once from a labelling tool and once from a table.
gtbuild export shards/demo-scale-maps --format yolo --out yolo --workers 1
gtbuild scale-maps --dataset custom --root yolo --scale boxes --workers 1
gtbuild verify shards/yolo-scale-maps
printf 'image,x,y\n0011.jpg,20,30\n' >labels.csv
gtbuild scale-maps --dataset custom --root yolo/images/test --labels labels.csv --scale knn --out table
gtbuild verify table
pytest --quiet source/tests/test_video.py source/tests/test_released.py

if [ "${1:-}" = train ]; then
    for job in scale-maps homographies; do
        cli train --data shards/demo-$job --out runs/$job --max-steps 1 --workers 0 --backbone-weights none
        cli evaluate runs/$job --data shards/demo-$job
    done
    cli predict runs/scale-maps yolo/images/test --out predictions
fi
echo "All ran with the lowest allowed versions, on $(python --version)."

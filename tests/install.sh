#!/usr/bin/env bash
# Install the last commit into clean environments, and use the command and each extra there:
# a built wheel with the oldest declared dependencies, and a git URL with the newest. Needs uv and a network.
#
#     tests/install.sh [oldest] [newest]
#
# To get a CPU build of torch, set uv's own UV_FIND_LINKS and UV_CONSTRAINT.
set -euo pipefail
scratch=$(mktemp -d)
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
git clone -q "$(dirname "$0")/.." "$scratch/clone"
cd "$scratch"
uv build -q --wheel clone --out-dir dist

install() {  # taut, with the extra $1 if there is one
    if [ "$versions" = oldest ]; then
        uv pip install -q --resolution lowest-direct -r clone/pyproject.toml ${1:+--extra "$1"} dist/*.whl
    else
        uv pip install -q "taut${1:+[$1]} @ git+file://$scratch/clone"
    fi
}

read_only() {  # root may write anywhere, unless it gives up that right
    chmod -R a-w env home
    if [ "$(id -u)" = 0 ]; then set -- setpriv --bounding-set -dac_override "$@"; fi
    env -u XDG_CACHE_HOME -u XDG_CONFIG_HOME HOME="$scratch/home" "$@"
    chmod -R u+w env home
}

boost() {
    python -c "
import taut, $1
from sklearn.datasets import load_diabetes
X, y = load_diabetes(return_X_y=True)
assert taut.tune($1.$2, X, y, cv=3).estimator.score(X, y) > 0.4"
}

for versions in ${@:-oldest newest}; do
    rm -rf env home rows pictures
    mkdir -p home rows pictures/{dark,light}
    uv venv -q --python 3.11 env
    source env/bin/activate
    install
    python -c "
import polars, sklearn.datasets
X, y = sklearn.datasets.load_diabetes(return_X_y=True)
table = polars.DataFrame(X).with_columns(column_1=polars.Series(['f', 'm'])[(X[:, 1] > 0) * 1], y=y)
table.write_csv('rows.csv')
for k, part in enumerate(table.iter_slices(150)):
    part.write_parquet(f'rows/{k}.parquet')"
    read_only taut fit rows.csv --target y --out m.taut --report r.html | grep "^Held out"
    [ "$(taut predict m.taut rows.csv | wc -l)" = 443 ]
    taut compare rows.csv --target y --folds 3 --out m.taut --report r.html | grep "^Wrote the model"
    [ "$(taut predict m.taut rows.csv | wc -l)" = 443 ]

    # Those that bring the fewest other packages come first, so that none leans on another's.
    install lightgbm
    boost lightgbm "LGBMRegressor(verbose=-1)"
    install xgboost
    boost xgboost "XGBRegressor()"
    install torch
    python -c "
from PIL import Image
for k in range(60):
    Image.new('L', (16, 16), k + 150 * (k % 2)).save(f\"pictures/{['dark', 'light'][k % 2]}/{k}.png\")"
    taut fit pictures --epochs 30 --out m.taut --report r.html | grep "^Accuracy"
    taut predict m.taut pictures | grep "^light/1.png,light"
    install dask
    taut fit rows --target y --out m.taut | grep "^Tuning score"
    [ "$(taut predict m.taut rows | wc -l)" = 443 ]
    echo "The $versions versions work: $(uv pip freeze -q | grep == | xargs)"
done

#!/usr/bin/env bash
# Install a wheel, and then the git repository, in a new environment, and run the main job outside the checkout.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
cd "$scratch"
python3 -m venv environment
PATH="$scratch/environment/bin:$PATH"

pip wheel --quiet --no-deps --wheel-dir wheels "$checkout"
for source in wheels/*.whl "git+file://$checkout"; do
    pip install --quiet "$source"
    python -c "import photozdb, pyarrow.parquet as pq; pq.write_table(photozdb.simulate(2000, filters='sdss'), 'sky.parquet')"
    photozdb load sky.parquet --replace
    photozdb train sky --name routed --method rf-rf --param trees=10 --param router_trees=10
    photozdb sql "SELECT id, unnest(photoz_full(sky)) FROM sky LIMIT 2"
    photozdb annotate sky
    photozdb evaluate sky --model routed --model sdss-sky
    pip uninstall --quiet --yes photozdb
done
echo "Both installs ran the main job."

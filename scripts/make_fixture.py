"""Store a small database, a model file and their estimates, which every later version must reproduce.

Run it once for each new format version, and never again for an old one: python scripts/make_fixture.py NAME
"""

import gzip
import sys
from pathlib import Path

import photozdb

SMALL = {
    "mdn": {"width": 8, "components": 4, "nets": 2, "steps": 400},
    "knn": {},
    "knn-svm": {},
    "rf": {"trees": 3, "depth": 4},
    "rf-knn": {"router_trees": 3, "router_depth": 4},
    "rf-rf": {"router_trees": 3, "router_depth": 4, "trees": 3, "depth": 4, "cutoff": 0.3},
}


def main(folder: Path) -> None:
    folder.mkdir()
    database = folder / "database.duckdb"
    with photozdb.connect(database) as con:
        photozdb.load(con, photozdb.simulate(400, seed=1, filters="sdss"), name="train")
        photozdb.load(con, photozdb.simulate(30, seed=2), name="sky")
        photozdb.load(con, query="SELECT u + 2 AS u, g + 1 AS g, r, i, z FROM sky", name="others")
        for method, params in SMALL.items():
            others = "others" if method == "knn" else None
            photozdb.train(con, "train", method, method=method, params=params, contaminants=others, use=method == "mdn")
        photozdb.annotate(con, "sky", model="mdn")
        photozdb.models(con, "export", "mdn", folder / "model.safetensors")
        full = "unnest(photoz_full(u,g,r,i,z,w1,w2, model := model))"
        query = f"SELECT model, id, {full} FROM sky, unnest({list(SMALL)}) m(model) ORDER BY 1, 2"
        photozdb.sql(con, query, output=folder / "estimates.csv")
    Path(f"{database}.gz").write_bytes(gzip.compress(database.read_bytes(), mtime=0))
    database.unlink()


if __name__ == "__main__":
    main(Path(__file__).parents[1] / "tests" / "fixtures" / sys.argv[1])

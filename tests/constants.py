from pathlib import Path

ROOT = Path(__file__).parents[1]
# Small enough to train in a moment.
QUICK = {
    "mdn": {"steps": 400, "nets": 2, "jitter": 0.05},
    "knn": {},
    "knn-svm": {},
    "rf": {"trees": 20},
    "rf-knn": {"router_trees": 20},
    "rf-rf": {"router_trees": 20, "trees": 20},
}

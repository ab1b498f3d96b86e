"""Imports point down, and each is declared."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from constants import ROOT

import photozdb

PACKAGE = ROOT / "photozdb"
LAYERS = [
    *["__main__", "commands", "service", "demonstration", "query", "adql", "papers", "annotation", "training"],
    *["evaluation", "catalog", "database", "formats", "model", "methods", "photometry", "columns", "kernels"],
    *["threads", "files", "console", "sqltext", "errors"],
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    paths = [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]
    used = {name.split(".")[1] for path in paths for name in imports(path) if name.startswith("photozdb.")}
    assert paths and not used & set(LAYERS[: LAYERS.index(layer)])


def test_every_module_has_a_layer_and_none_hides_a_public_function():
    modules = {path.stem for path in PACKAGE.iterdir() if path.suffix == ".py" or (path / "__init__.py").exists()}
    assert modules - {"__init__"} == set(LAYERS)
    assert not modules & set(photozdb.__all__)


def test_every_import_is_declared():
    def normalised(requirement):
        return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [line for name, lines in project["optional-dependencies"].items() if name != "dev" for line in lines]
    declared, providers = set(map(normalised, project["dependencies"] + extras)), packages_distributions()
    used = {name.split(".")[0] for path in PACKAGE.rglob("*.py") for name in imports(path)}
    others = used - sys.stdlib_module_names - {"photozdb"}
    assert {name for name in others if not declared & set(map(normalised, providers.get(name, [name])))} == set()

"""pyproject.toml lists every package and every imported distribution."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))


def find_imported_modules(directory):
    modules = set()
    for path in directory.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names


def test_every_package_is_listed():
    packages = {
        ".".join(path.parent.relative_to(ROOT).parts) for path in (ROOT / "nmndsl").rglob("*.py")
    }
    assert packages - set(PYPROJECT["tool"]["setuptools"]["packages"]) == set()


def test_every_imported_distribution_is_declared():
    project = PYPROJECT["project"]
    requirements = project["dependencies"] + project["optional-dependencies"]["testing"]
    declared = {requirement.partition(">=")[0] for requirement in requirements}
    distributions = packages_distributions()
    imported = {
        distributions[module][0].lower().replace("_", "-")
        for module in find_imported_modules(ROOT / "nmndsl") - {"nmndsl"}
    }
    assert imported - declared == set()

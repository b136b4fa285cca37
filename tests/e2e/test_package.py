import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest

from tests.support.installing import FOLDERS, ROOT, installed, site_packages

NOT_SHIPPED = ROOT / "examples/frameworks"
"""Recipes to copy, for libraries that Sayso does not depend on."""


def files(folder):
    found = (p for p in folder.rglob("*") if p.is_file() and "__pycache__" not in p.parts)
    return {p.relative_to(folder) for p in found if p.parent != NOT_SHIPPED}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_has_every_file_under_one_import_name(source, tmp_path_factory, worker_id):
    site = site_packages(installed(source, tmp_path_factory, worker_id))
    expected = {f"{name}/{file}" for folder, name in FOLDERS.items() for file in files(ROOT / folder)}
    assert {
        str(file) for file in files(site) if not file.parts[0].endswith((".dist-info", ".pth"))
    } == expected


def test_the_dependencies_are_exactly_what_the_source_imports():
    imported = set()
    sources = {path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")}
    for path in sources - set(NOT_SHIPPED.iterdir()):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
                imported |= {name.partition(".")[0] for name in names}
    # These two are shared namespaces.
    owners = packages_distributions() | {"opentelemetry": ["opentelemetry-api"], "google": ["protobuf"]}
    needed = {
        re.sub("[_.]", "-", owners[name][0].lower())
        for name in imported - {"sayso", *sys.stdlib_module_names}
    }
    needed |= {"openai", "anthropic", "tzdata"}  # The transport and zoneinfo load these by name.
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = (line for lines in project["optional-dependencies"].values() for line in lines)
    declared = [*project["dependencies"], *extras]
    assert needed - {"pydantic-core", "protobuf"} == {re.match(r"[\w-]+", line)[0] for line in declared}


@pytest.mark.parametrize("deployment", ["sqlite-wheel"], indirect=True)
async def test_the_example_runs_in_the_terminal_with_no_keys(deployment):
    deployment.env, deployment.cold = {}, True
    typed = b"give A1001 a $5 coupon\ngive A1001 a $20 coupon\napprove\ngive A1001 a $30 coupon\nreject: no\n"
    shown = await deployment.cli("chat", "sayso.examples.support.app:bot", stdin=typed)
    assert "scripted model" in shown
    assert re.findall(r"worth \$(\d+)", shown) == ["5", "20"]
    assert shown.count("Approval needed") == 2

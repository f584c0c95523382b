"""The benchmarks and studies take hours, so the suite only checks that they import."""

import importlib

import pytest

from conftest import ROOT

MODULE_NAMES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for package in ("benchmarks", "studies")
    for path in sorted((ROOT / package).rglob("*.py"))
]


@pytest.mark.parametrize("module_name", MODULE_NAMES)
def test_module_imports_and_has_a_docstring(module_name):
    assert importlib.import_module(module_name).__doc__

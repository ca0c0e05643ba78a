"""The names that a released manual shows are all still there."""

import inspect
from functools import reduce
from importlib import import_module
from pathlib import Path

import pytest

LINES = Path(__file__).with_name("public_names.txt").read_text().splitlines()
NAMES = [(line.split()[0], name) for line in LINES if line[0] != "#" for name in line.split()[1:]]


def has_instance_attribute(owner, name):
    """Whether a constructor assigns it."""
    constructors = (vars(base).get("__init__") for base in owner.__mro__)
    return any(name in each.__code__.co_names for each in constructors if inspect.isfunction(each))


@pytest.mark.parametrize(("module", "entry"), NAMES)
def test_a_documented_name_exists_with_its_parameters(module, entry):
    path, _, parameters = entry.rstrip(")").partition("(")
    *owners, name = path.split(".")
    owner = reduce(getattr, owners, import_module(module))
    assert hasattr(owner, name) or (owners and has_instance_attribute(owner, name))
    if parameters:
        actual = inspect.signature(getattr(owner, name)).parameters
        assert set(parameters.split(",")) <= set(actual)

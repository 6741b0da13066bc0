import inspect
import re

import pytest
from fixtures import ROOT_DIRECTORY

import ecodrive as ed


@pytest.mark.parametrize("package", [ed, ed.truck, ed.bus], ids=lambda package: package.__name__)
def test_every_public_name_is_in_the_api_reference(package):
    reference = (ROOT_DIRECTORY / "docs" / "api.md").read_text()
    documented_paths = set(re.findall(r"^::: (\S+)", reference, re.MULTILINE))
    for name in package.__all__:
        value = getattr(package, name)
        if not inspect.ismodule(value):
            assert f"{package.__name__}.{name}" in documented_paths
            assert value.__doc__


@pytest.mark.parametrize("page_name", ["README.md", "CONTRIBUTING.md", "CHANGELOG.md"])
def test_relative_links_exist(page_name):
    targets = re.findall(r"\]\((?!http)([^)#]+)", (ROOT_DIRECTORY / page_name).read_text())
    assert [target for target in targets if not (ROOT_DIRECTORY / target).exists()] == []

import inspect
import os
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

import gymnasium as gym
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import ecodrive as ed

ROOT = Path(__file__).parents[1]

STEP_SCRIPT = """
import gymnasium as gym
import ecodrive as ed
assert ".zip" in ed.__file__
env = gym.make("ecodrive/Truck-v0", cycles=[ed.truck.cycle("hwfet")])
env.reset(seed=0)
print(env.step(env.action_space.high)[1])
"""


def test_env_steps_when_imported_from_a_zip_archive(tmp_path):
    package_directory = Path(ed.__file__).parent
    archive_path = tmp_path / "ecodrive.zip"
    with zipfile.ZipFile(archive_path, "w") as archive:
        for path in package_directory.rglob("*"):
            if "__pycache__" not in path.parts:
                archive.write(path, path.relative_to(package_directory.parent))
    environment = os.environ | {"PYTHONPATH": str(archive_path), "XDG_CACHE_HOME": str(tmp_path)}
    reward = subprocess.check_output([sys.executable, "-c", STEP_SCRIPT], env=environment, cwd=tmp_path)

    env = gym.make("ecodrive/Truck-v0", cycles=[ed.truck.cycle("hwfet")])
    env.reset(seed=0)
    assert float(reward) == pytest.approx(env.step(env.action_space.high)[1])


def test_sumo_tools_and_data_match_the_binaries():
    assert len({metadata.version(name) for name in ("eclipse-sumo", "libsumo", "sumo-data", "sumolib", "traci")}) == 1


def test_constraints_pin_every_requirement_within_its_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extra_requirements = [text for texts in project["optional-dependencies"].values() for text in texts]
    pins = [line.split("==") for line in (ROOT / "constraints.txt").read_text().splitlines() if "==" in line]
    versions = {canonicalize_name(name): version for name, version in pins}
    for requirement in map(Requirement, project["dependencies"] + extra_requirements):
        assert versions[canonicalize_name(requirement.name)] in requirement.specifier


def test_signatures_of_the_integrations_resolve_without_their_extras():
    for function, first_parameter in (
        (ed.to_minari, "episodes"),
        (ed.from_minari, "dataset"),
        (ed.sb3.make_vec_env, "envs"),
        (ed.sb3.make_controller, "model"),
    ):
        assert next(iter(inspect.signature(function).parameters)) == first_parameter

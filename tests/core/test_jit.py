import os
import shutil
import subprocess
import sys
from pathlib import Path

import ecodrive as ed

SCRIPT = "from ecodrive.sim.road_load import compute_road_load_n; print(compute_road_load_n(1.0, 1.0, 0.0, 0.0, 0.0))"


def test_a_cached_kernel_sees_a_change_in_an_imported_module(tmp_path):
    package = shutil.copytree(Path(ed.__file__).parent, tmp_path / "ecodrive", ignore=shutil.ignore_patterns("*.nb?"))
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def compute_weight_of_one_kg():
        return float(subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment))

    assert compute_weight_of_one_kg() == 9.81
    assert list((tmp_path / "cache").rglob("road_load*.nbc"))
    units_path = package / "core" / "units.py"
    units_path.write_text(units_path.read_text().replace("9.81", "1.625"))
    assert compute_weight_of_one_kg() == 1.625

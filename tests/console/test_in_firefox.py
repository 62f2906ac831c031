import os
import shutil
import subprocess
import sys

import pytest

from tests.support.docs import ROOT

# Later releases open each window with a BiDi command that Firefox ESR lacks: setMediaFeaturesOverride.
PLAYWRIGHT = "playwright==1.60.*"
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")


@pytest.mark.long
@pytest.mark.timeout(1800)
@pytest.mark.skipif(not FIREFOX, reason="Firefox is not installed")
def test_the_browser_suite_passes_in_firefox(tmp_path):
    install = [
        "uv",
        "pip",
        "install",
        "--quiet",
        "--python",
        sys.executable,
        "--target",
        tmp_path,
        PLAYWRIGHT,
    ]
    subprocess.run(install, check=True)
    env = os.environ | {"HOOKBUS_TEST_BROWSER": FIREFOX, "PYTHONPATH": str(tmp_path)}
    suite = [sys.executable, "-m", "pytest", "-m", "browser", "tests/console"]
    assert subprocess.run(suite, cwd=ROOT, env=env, check=False).returncode == 0

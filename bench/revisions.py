"""Any git revision of rkbs, built once and run beside the installed working tree."""

import subprocess
import sys
from pathlib import Path

import rkbs

ROOT = Path(__file__).parents[1]


def built(revision: str, out: Path) -> Path:
    """A folder to put first on the path. It has the instruction level that is in use here."""
    git = ["git", "-C", str(ROOT)]
    commit = subprocess.check_output([*git, "rev-parse", "--short", revision], text=True).strip()
    level = rkbs.build_info()["level"]
    folder = out.resolve() / "revisions" / f"{commit}-{level}"
    if not folder.exists():
        source, setting = f"git+{ROOT.as_uri()}@{commit}", f"cmake.define.RKBS_LEVELS={level}"
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", str(folder)]
        subprocess.run([*pip, source, f"--config-settings={setting}"], check=True)
    return folder

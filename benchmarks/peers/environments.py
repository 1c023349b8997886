"""Installing the peers on first use, under benchmarks/.peers."""

import shutil
import subprocess
import sys
from pathlib import Path

HOME = Path(__file__).parents[1] / ".peers"
_R_PACKAGES = ["r-glmnet=5.0", "r-doparallel", "r-jsonlite", "r-statmod"]
_PYTHON_PACKAGES = {
    "adelie": ["adelie==1.1.52", "numpy<2", "threadpoolctl"],
    "python": ["scikit-learn==1.9.1", "glum==3.4.1", "skglm==0.5"],
}


def _install(name: str, folder: Path) -> None:
    if name != "r":
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "-q", *_PYTHON_PACKAGES[name]], check=True)
    elif shutil.which("micromamba"):
        create = ["micromamba", "create", "-y", "-q", "-p", folder, "-c", "conda-forge"]
        subprocess.run([*create, *_R_PACKAGES], check=True, stdout=sys.stderr)
    else:
        sys.exit("glmnet is installed with micromamba, which is not on the PATH.")


def interpreter(name: str) -> Path:
    """Of the environment "r", "adelie" or "python"."""
    folder = HOME / name
    if not (folder / "installed").exists():
        print(f"Installing {folder}", file=sys.stderr)
        _install(name, folder)
        (folder / "installed").touch()
    return folder / ("bin/Rscript" if name == "r" else "bin/python")

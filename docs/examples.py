"""Run the Python blocks of the docs. As a command, rebuild the figures that they draw:

    python docs/examples.py [PAGE...]

A block that is followed by an image draws that image.
"""

import io
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib import pyplot
from matplotlib.figure import Figure
from PIL import Image

DOCS = Path(__file__).resolve().parent
_BLOCK = re.compile(r"^```python\n(.*?)^```$(?:\s*!\[[^\]]*\]\((figures/[^)]+)\))?", re.MULTILINE | re.DOTALL)


class Drawn(NamedTuple):
    file: Path
    figure: Figure | None


def run(page: Path) -> Iterator[Drawn]:
    """Run the page's blocks in order, in a scratch folder. An error points at its line of the page."""
    matplotlib.use("Agg")
    text, names = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for block in _BLOCK.finditer(text):
            try:
                exec(compile("\n" * text.count("\n", 0, block.start(1)) + block[1], page, "exec"), names)
                if block[2]:
                    yield Drawn(page.parent / block[2], pyplot.gcf() if pyplot.get_fignums() else None)
            finally:
                pyplot.close("all")


def save(file: Path, figure: Figure) -> None:
    """With a palette, which makes the file a third of the size."""
    figure.savefig(picture := io.BytesIO(), dpi=90, bbox_inches="tight")
    Image.open(picture).convert("RGB").quantize(128, dither=Image.Dither.NONE).save(file, optimize=True)


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or sorted(DOCS.rglob("*.md")):
        for file, figure in run(page):
            if figure is not None:
                save(file, figure)

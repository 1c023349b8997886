"""`taut predict`."""

from pathlib import Path
from typing import Annotated

import typer

from taut.cli.grouping import grouped, refuse_unused
from taut.cli.images import is_images, predict_images
from taut.cli.options import File, Names, Outputs, option
from taut.cli.output import write_predictions


@grouped
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from --out or taut.save.")],
    source: File,
    out: Annotated[
        Path | None, option("Output", "A CSV or .parquet file (default: print CSV).", "FILE")
    ] = None,
    keep: Annotated[
        Names, option("Output", "Copy this column, such as an id, to the output.", "COLUMN")
    ] = None,
) -> None:
    """Apply a saved model to a table: one prediction for each row, in the same order."""
    from taut.cli.predictions import predict_file
    from taut.storage import read

    Outputs(out=out).check(model, source.file)
    saved = read(model)
    if is_images(source.file):
        refuse_unused(source, "for images")
        if keep:
            raise ValueError("--keep has no meaning for images.")
        frames = iter([predict_images(saved.model, source.file)])
    else:
        frames = predict_file(saved.model, saved.metadata, source, keep or [])
    write_predictions(frames, out)

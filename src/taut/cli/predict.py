"""`taut predict`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from taut.cli.images import is_images
from taut.cli.options import File, check_destination
from taut.cli.parsing import Names, refuse_unused


@dataclass(frozen=True, kw_only=True)
class Request:
    section = "Output"
    model: Annotated[Path, "MODEL", "A file from --out or taut.save."]
    out: Annotated[Path | None, "FILE", "A CSV or .parquet file (default: print CSV)."] = None
    keep: Annotated[Names, "COLUMN", "Copy this column, such as an id, to the output."] = ()


def predict(request: Request, source: File) -> None:
    """Apply a saved model to a table: one prediction for each row, in the same order."""
    check_destination("--out", request.out, request.model, source.file)
    from taut.cli.export import write_predictions
    from taut.cli.predictions import predict_file, predict_images, read_model

    saved = read_model(request.model)
    if is_images(source.file):
        refuse_unused(source, "for images")
        refuse_unused(request, "for images", allowed=["out"])
        write_predictions([predict_images(saved, source.file)], request.out)
    else:
        write_predictions(predict_file(saved, source, request.keep), request.out)

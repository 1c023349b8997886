"""`taut fit`: its options, and which kind of input it was given."""

from dataclasses import replace
from typing import Annotated

from taut.cli.grouping import grouped, refuse_unused
from taut.cli.images import Images, fit_images, is_images
from taut.cli.model import Model
from taut.cli.options import Outputs, Source, Validation, option


@grouped
def fit(
    source: Source,
    model: Model,
    validation: Validation,
    outputs: Outputs,
    images: Images,
    scheduler: Annotated[
        str | None, option("Reading", "The Dask cluster that reads a Parquet folder.", "ADDRESS")
    ] = None,
) -> None:
    """Fit a penalized model to a table, choosing its strength by cross-validation; or a net to images."""
    if is_images(source.file):
        if scheduler is not None:
            raise ValueError("--scheduler has no meaning for images.")
        refuse_unused(model, "for images")
        fit_images(source, images, validation, outputs)
        return
    refuse_unused(images, "for a table")
    outputs.check(source.file)
    from taut.cli.dataset import load_dataset
    from taut.cli.fitting import fit_dataset

    if scheduler is None and not source.file.is_dir():
        fit_dataset(load_dataset(source), source, model, validation, outputs)
        return
    from taut.cli.partitioned import connected, load_partitioned

    with connected(scheduler):  # nested cross-validation needs the rows in memory
        fit_dataset(load_partitioned(source), source, replace(model, no_assess=True), validation, outputs)

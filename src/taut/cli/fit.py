"""`taut fit`: which kind of input it was given."""

from dataclasses import dataclass, replace
from typing import Annotated

from taut.cli.images import Images, fit_images, is_images
from taut.cli.model import Model
from taut.cli.options import Outputs, Source, Validation
from taut.cli.parsing import refuse_unused


@dataclass(frozen=True, kw_only=True)
class Cluster:
    section = "Reading"
    scheduler: Annotated[str | None, "ADDRESS", "The Dask cluster that reads a Parquet folder."] = None


def fit(
    source: Source, model: Model, validation: Validation, outputs: Outputs, images: Images, cluster: Cluster
) -> None:
    """Fit a penalized model to a table, choosing its strength by cross-validation; or a net to images."""
    outputs.check(source.file, images.index)
    if is_images(source.file):
        refuse_unused(cluster, "for images")
        refuse_unused(model, "for images")
        fit_images(source, images, validation, outputs)
        return
    refuse_unused(images, "for a table")
    from taut.cli.dataset import load_dataset
    from taut.cli.fitting import fit_dataset

    if cluster.scheduler is None and not source.file.is_dir():
        fit_dataset(load_dataset(source), source, model, validation, outputs)
        return
    from taut.cli.partitioned import connected, load_partitioned

    with connected(cluster.scheduler):  # nested cross-validation needs the rows in memory
        fit_dataset(load_partitioned(source), source, replace(model, no_assess=True), validation, outputs)

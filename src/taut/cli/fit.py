"""`taut fit`: its options, and which kind of input it was given."""

from taut.cli.grouping import grouped, refuse_unused
from taut.cli.images import Images, fit_images, is_images
from taut.cli.model import Model
from taut.cli.options import Outputs, Source, Validation


@grouped
def fit(source: Source, model: Model, validation: Validation, outputs: Outputs, images: Images) -> None:
    """Fit a penalized model to a table, choosing its strength by cross-validation; or a net to images."""
    if is_images(source.file):
        refuse_unused(model, "for images")
        fit_images(source, images, validation, outputs)
        return
    refuse_unused(images, "for a table")
    outputs.check(source.file)
    from taut.cli.dataset import load_dataset
    from taut.cli.fitting import fit_dataset

    fit_dataset(load_dataset(source), source, model, validation, outputs)

"""`taut fit` and `taut predict` on a folder or zip of images."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from taut.cli.grouping import refuse_unused
from taut.cli.options import Outputs, Source, Validation, option
from taut.cli.output import command_line, publish, say

if TYPE_CHECKING:
    import polars as pl

    from taut.nn import ImageSet, NetClassifier
    from taut.support.types import Array

_PICTURES = ".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".avif"
_TABLES = ".csv", ".tsv", ".gz", ".parquet", ".pq"
_TEST_SHARE = 0.2


def _option(help: str, metavar: str | None = None, *flags: str) -> Any:
    return option("Images", help, metavar, *flags)


@dataclass(frozen=True, kw_only=True)
class Images:
    index: Annotated[Path | None, _option("A table with a row per image (default: index.csv).", "FILE")] = (
        None
    )
    no_groups: Annotated[bool, _option("Split by image, whatever the index has.", None, "--no-groups")] = (
        False
    )
    image_size: Annotated[int | None, _option("The longer side (default: up to 64).", "PIXELS")] = None
    rotate: Annotated[float, _option("Turn by up to this (default 15).", "DEGREES")] = 15.0
    flip: Annotated[str, _option("none (default), horizontal, vertical or both.", "HOW")] = "none"
    zoom: Annotated[float, _option("Scale by up to this share (default 0.1).", "SHARE")] = 0.1
    shift: Annotated[float, _option("Move by up to this share (default 0.05).", "SHARE")] = 0.05
    l1: Annotated[float, _option("L1 strength (default 0).", "X")] = 0.0
    l2: Annotated[float, _option("L2 strength (default 0).", "X")] = 0.0
    weight_decay: Annotated[float, _option("Decoupled decay (default 0.05).", "X")] = 0.05
    dropout: Annotated[float, _option("Share of hidden units dropped (default 0.1).", "SHARE")] = 0.1
    epochs: Annotated[int | None, _option("The most epochs (default: by the number of images).", "N")] = None
    patience: Annotated[int, _option("Stop after this many epochs without gain (default 10).", "N")] = 10

    def net(self, seed: int) -> "NetClassifier":
        from taut.nn import Augment, NetClassifier

        return NetClassifier(
            "cnn",
            l1=self.l1,
            l2=self.l2,
            weight_decay=self.weight_decay,
            dropout=self.dropout,
            augment=Augment(self.rotate, self.flip, self.zoom, self.shift),
            epochs="auto" if self.epochs is None else self.epochs,
            patience=self.patience or None,
            random_state=seed,
        )


def is_images(path: Path) -> bool:
    """A picture; or a zip or folder that holds one. An empty folder counts, and is refused as images."""
    if path.is_dir():
        tables = False
        for _, _, names in os.walk(path):
            if any(name.lower().endswith(_PICTURES) for name in names):
                return True
            tables |= any(name.lower().endswith(_TABLES) and name.lower() != "index.csv" for name in names)
        return not tables
    return path.suffix.lower() in (".zip", *_PICTURES)


def _read(path: Path, size: Any) -> "ImageSet":
    from taut.nn import read_images

    found = read_images(path, size)
    if others := [name for name in found.other_files if not name.lower().endswith("index.csv")]:
        say("note", f"Passed over what is not an image: {len(others):,} in all, such as {others[0]!r}.")
    return found


def _classes_and_groups(source: Source, images: Images, found: "ImageSet") -> tuple["Array", Any, str | None]:
    """Also the name of the groups. An index's groups are used unasked, since ignoring them would leak."""
    from taut.nn.index import Index

    if images.no_groups and source.group:
        raise ValueError("--group and --no-groups contradict each other.")
    if len(source.target or ()) > 1:
        raise ValueError("Images take one --target.")
    wanted = source.target or images.index or not images.no_groups
    index = Index.find(source.file, images.index, found.paths, source.reading()) if wanted else None
    if index is None:
        refuse_unused(source, "without an index: add an index.csv, or give --index")
        return found.y, None, None
    y = index.column(source.target[0]) if source.target else found.y
    names = [source.group] if source.group else [] if images.no_groups else index.groupings(y)
    if len(names) > 1:
        raise ValueError(
            f"Several columns of {index.name} could group the images: {', '.join(map(repr, names))}. "
            "Give --group COLUMN, or --no-groups."
        )
    if not names:
        return y, None, None
    if len(set(groups := index.column(names[0]))) < 3:
        raise ValueError(
            f"{names[0]!r} in {index.name} has too few groups to train, stop and test on different ones. "
            "Give another --group, or --no-groups."
        )
    return y, groups, names[0]


def _train(
    net: "NetClassifier", X: "Array", y: "Array", weights: "Array", groups: Any, out: Path | None
) -> None:
    try:
        net.fit(X, y, weights, groups)
    except KeyboardInterrupt:
        if out and not out.exists() and hasattr(net, "best_epoch_"):
            from taut.storage import save

            save(net, out)
            say("note", f"Saved the best weights so far, from epoch {net.best_epoch_}, to {out}.")
        raise


def fit_images(source: Source, images: Images, validation: Validation, outputs: Outputs) -> None:
    reading = "missing", "separator", "decimal", "date_order", "encoding", "sheet"  # these read the index
    refuse_unused(source, "for images", allowed=("target", "group", *reading))
    refuse_unused(validation, "for images", allowed=("holdout", "seed", "jobs"))
    outputs.check(source.file, *filter(None, [images.index]))
    net = images.net(validation.seed)
    import numpy as np
    import torch

    from taut.nn.inputs import hold_out
    from taut.report.images import ImageResult
    from taut.support.threads import thread_count

    if validation.jobs is not None:
        torch.set_num_threads(thread_count(validation.jobs))
    found = _read(source.file, images.image_size)
    y, groups, group_name = _classes_and_groups(source, images, found)
    test = np.arange(0)
    if (share := _TEST_SHARE if validation.holdout is None else validation.holdout) != 0:
        test = hold_out(len(y), share, y, groups, validation.seed).test
    weights = np.ones(len(y))
    weights[test] = 0  # hides them from training, scaling and stopping without a copy of the images
    _train(net, found.X, y, weights, groups, outputs.out)
    result = ImageResult(net, found, y, groups, group_name, test)
    publish(
        outputs,
        model=net,
        metadata={},
        page=lambda: result.page(source.file.resolve().name, command_line()),
        record=result.record(),
        summary=result.summary(),
    )


def predict_images(model: Any, path: Path) -> "pl.DataFrame":
    """A row for each image, in order of their paths."""
    import polars as pl

    shape: tuple[int, ...] = getattr(model, "input_shape_", ())
    if len(shape) != 3 or shape[0] != 3:
        raise ValueError(f"{path} is taken for images, but the model was not trained on RGB images.")
    found = _read(path, shape[1:])
    columns: dict[str, Any] = {"file": found.paths}
    if not hasattr(model, "classes_"):
        numbers = model.predict(found.X).reshape(len(found.X), -1).T
        names = ["prediction"] if len(numbers) == 1 else [f"prediction_{i}" for i in range(len(numbers))]
        return pl.DataFrame(columns | dict(zip(names, numbers, strict=True)))
    probability = model.predict_proba(found.X)
    columns["prediction"] = model.classes_[probability.argmax(axis=1)].tolist()
    columns |= {f"probability_{name}": p for name, p in zip(model.classes_, probability.T, strict=True)}
    return pl.DataFrame(columns)

"""`taut fit` on a folder or zip of images."""

import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from taut.cli.interrupts import writing
from taut.cli.options import File, Outputs, Source, Validation
from taut.cli.output import publish, say
from taut.cli.parsing import refuse_unused

if TYPE_CHECKING:
    from taut.nn import ImageSet, NetClassifier
    from taut.support.types import Array

_PICTURES = ".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".avif"
_TABLES = ".csv", ".tsv", ".gz", ".parquet", ".pq"
_TEST_SHARE = 0.2


@dataclass(frozen=True, kw_only=True)
class Images:
    section = "Images"
    index: Annotated[Path | None, "FILE", "A table with a row per image (default: index.csv)."] = None
    no_groups: Annotated[bool, "Split by image, whatever the index has."] = False
    image_size: Annotated[int | None, "PIXELS", "The longer side (default: up to 64)."] = None
    rotate: Annotated[float, "DEGREES", "Turn by up to this (default 15)."] = 15.0
    flip: Annotated[str, "HOW", "none (default), horizontal, vertical or both."] = "none"
    zoom: Annotated[float, "SHARE", "Scale by up to this share (default 0.1)."] = 0.1
    shift: Annotated[float, "SHARE", "Move by up to this share (default 0.05)."] = 0.05
    l1: Annotated[float, "X", "L1 strength (default 0)."] = 0.0
    l2: Annotated[float, "X", "L2 strength (default 0)."] = 0.0
    weight_decay: Annotated[float, "X", "Decoupled decay (default 0.05)."] = 0.05
    dropout: Annotated[float, "SHARE", "Share of hidden units dropped (default 0.1)."] = 0.1
    epochs: Annotated[int | None, "N", "The most epochs (default: by the number of images)."] = None
    patience: Annotated[int, "N", "Stop after this many epochs without gain (default 10)."] = 10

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


def load_images(path: Path, size: Any) -> "ImageSet":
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
    if len(source.target) > 1:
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
            with writing:
                from taut.storage import save

                save(net, out)
            say("note", f"Saved the best weights so far, from epoch {net.best_epoch_}, to {out}.")
        raise


def fit_images(source: Source, images: Images, validation: Validation, outputs: Outputs) -> None:
    reading = [field.name for field in fields(File)]  # these read the index
    refuse_unused(source, "for images", allowed=("target", "group", *reading))
    refuse_unused(validation, "for images", allowed=("holdout", "seed", "jobs"))
    net = images.net(validation.seed)
    import numpy as np
    import torch

    from taut.nn.inputs import hold_out
    from taut.report.images import ImageResult
    from taut.support.threads import thread_count

    if validation.jobs is not None:
        torch.set_num_threads(thread_count(validation.jobs))
    found = load_images(source.file, images.image_size)
    y, groups, group_name = _classes_and_groups(source, images, found)
    test = np.arange(0)
    if (share := _TEST_SHARE if validation.holdout is None else validation.holdout) != 0:
        test = hold_out(len(y), share, y, groups, validation.seed).test
    weights = np.ones(len(y))
    weights[test] = 0  # hides them from training, scaling and stopping without a copy of the images
    _train(net, found.X, y, weights, groups, outputs.out)
    publish(outputs, net, {}, ImageResult(net, found, y, groups, group_name, test), source.file)

"""Random changes of view, drawn for each image and applied to a whole batch in one resampling."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from taut.nn.settings import amount
from taut.support.errors import unknown

_FLIPS = {"none": (0, 0), "horizontal": (1, 0), "vertical": (0, 1), "both": (1, 1)}


@dataclass(frozen=True)
class Augment:
    """Call it on a batch of shape (n, channels, height, width) or (n, height, width).

    Each amount is the most, either way. The defaults are mild enough for digits and letters.
    """

    rotate: float = 15.0  # degrees; 180 where no way is up
    flip: str = "none"  # or "horizontal", "vertical", "both"; each half of the time
    scale: float = 0.1  # zooms by 0.9 to 1.1
    shift: float = 0.05  # a share of the width and of the height

    def __post_init__(self) -> None:
        if amount(self.rotate, "rotate") > 180:
            raise ValueError(f"rotate is in degrees either way, so at most 180, not {self.rotate!r}.")
        amount(self.scale, "scale", below=1)
        amount(self.shift, "shift", below=1)
        if self.flip not in _FLIPS:
            raise unknown("flip", self.flip, _FLIPS)

    def __call__(self, images: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """A changed copy of `images`. Edge pixels fill what comes into view."""
        if images.ndim == 3:
            return self(images[:, None], generator)[:, 0]
        if images.ndim != 4:
            raise ValueError(f"augment needs a batch of images, with 3 or 4 axes, not {tuple(images.shape)}.")
        if not images.is_floating_point():
            return self(images.float(), generator).round_().to(images.dtype)
        # Half precision is too coarse for pixel positions.
        precise = images.to(torch.promote_types(images.dtype, torch.float32))
        n, _, height, width = images.shape
        maps = self._draw(n, height / width, generator).to(precise)[..., None, None]
        x, y = (torch.linspace(1 / size - 1, 1 - 1 / size, size).to(precise) for size in (width, height))
        grid = maps[:, :, 0] * x + (maps[:, :, 1] * y[:, None] + maps[:, :, 2])
        moved = functional.grid_sample(precise, grid.permute(0, 2, 3, 1), "bilinear", "border", False)
        return moved.to(images.dtype)

    def _draw(self, n: int, aspect: float, generator: torch.Generator | None) -> Tensor:
        """(n, 2, 3) affine maps from output to input positions, on axes that run from -1 to 1."""
        turn, zoom, right, down, *coins = torch.rand(6, n, generator=generator) * 2 - 1
        angle, zoom = turn * math.radians(self.rotate), 1 + zoom * self.scale
        cos, sin = angle.cos() / zoom, angle.sin() / zoom
        mirror_x, mirror_y = (
            1 - 2 * on * (coin > 0) for on, coin in zip(_FLIPS[self.flip], coins, strict=True)
        )
        to_x = cos * mirror_x, -sin * aspect * mirror_y, 2 * self.shift * right
        to_y = sin / aspect * mirror_x, cos * mirror_y, 2 * self.shift * down
        return torch.stack([*to_x, *to_y], dim=1).view(n, 2, 3)

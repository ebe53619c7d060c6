"""A convolutional encoder of images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from monkeyrun.bounds import Rate, Size
from monkeyrun.errors import UserError
from monkeyrun.graph import Run, once_per_batch
from monkeyrun.model.inputs import read_arrays
from monkeyrun.model.stateful import SpatialStatefulWithOutput, TemporalStatefulWithOutput
from monkeyrun.nn.layers import MLP, Layers

Padding = Literal["same", "valid"]
BlockSpec = (
    tuple[Literal["C"], Size, Size, Padding, Size]
    | tuple[Literal["M", "A"], Size, Size, Padding]
    | tuple[Literal["R"], Size, Size]
)


class Window(NamedTuple):
    """A square that slides over (batch, channels, height, width)."""

    size: int
    stride: int = 1
    padding: Padding = "same"

    def extent(self, extent: int) -> int:
        """The height or width of the result."""
        return (extent - (1 if self.padding == "same" else self.size)) // self.stride + 1

    def missing(self, extent: int) -> int:
        """How far the last window sticks out of a height or width."""
        return max((self.extent(extent) - 1) * self.stride + self.size - extent, 0)

    def pad(self, maps: Tensor, value: float = 0.0) -> Tensor:
        """Adds what the last window needs, with an odd cell at the end."""
        sides = []
        for missing in map(self.missing, (maps.shape[3], maps.shape[2])):
            sides += [missing // 2, missing - missing // 2]
        return F.pad(maps, sides, value=value) if any(sides) else maps

    def maximum(self, maps: Tensor) -> Tensor:
        return F.max_pool2d(self.pad(maps, -torch.inf), self.size, self.stride)

    def mean(self, maps: Tensor) -> Tensor:
        """The mean of the real cells under each window."""
        real = F.avg_pool2d(self.pad(torch.ones_like(maps[:1, :1])), self.size, self.stride)
        return F.avg_pool2d(self.pad(maps), self.size, self.stride) / real


def _convolution(channels: int, out_channels: int, window: Window) -> nn.Conv2d:
    convolution = nn.Conv2d(channels, out_channels, window.size, window.stride)
    nn.init.kaiming_uniform_(convolution.weight, nonlinearity="relu")
    return convolution


class _BatchNorm(nn.BatchNorm2d):
    def __init__(self, channels: int) -> None:
        super().__init__(channels, eps=1e-3, momentum=0.01)

    def forward(self, input: Tensor) -> Tensor:
        if input[:, 0].numel() > 1:
            return super().forward(input)
        # An epoch's last batch may be one image, whose 1x1 map has no variance of its own.
        statistics = self.running_mean, self.running_var
        return F.batch_norm(input, *statistics, self.weight, self.bias, eps=self.eps)


class Block(nn.Module):
    """A layer with so many output `channels`. The mask is max-pooled by its `window`."""

    def __init__(self, channels: int, window: Window) -> None:
        super().__init__()
        self.channels = channels
        self.window = window


class ConvolutionBlock(Block):
    def __init__(self, channels: int, out_channels: int, window: Window, normalize: bool) -> None:
        super().__init__(out_channels, window)
        self.convolution = _convolution(channels, out_channels, window)
        self.norm = _BatchNorm(out_channels) if normalize else nn.Identity()

    def forward(self, maps: Tensor) -> Tensor:
        return torch.relu(self.norm(self.convolution(self.window.pad(maps))))


class PoolingBlock(Block):
    def __init__(self, channels: int, window: Window, average: bool) -> None:
        super().__init__(channels, window)
        self.average = average

    def forward(self, maps: Tensor) -> Tensor:
        return self.window.mean(maps) if self.average else self.window.maximum(maps)


class ResidualBlock(Block):
    """Two convolutions, each normalised and activated beforehand (He et al. 2016)."""

    def __init__(self, channels: int, out_channels: int, size: int) -> None:
        super().__init__(out_channels, Window(1))
        self.kernel = Window(size)
        widths = (channels, out_channels)
        self.norms = nn.ModuleList(map(_BatchNorm, widths))
        self.convolutions = nn.ModuleList(
            _convolution(w, out_channels, self.kernel) for w in widths
        )
        self.shortcut = nn.Sequential()
        if channels != out_channels:
            self.shortcut.append(_convolution(channels, out_channels, Window(1)))
            self.shortcut.append(_BatchNorm(out_channels))

    def forward(self, maps: Tensor) -> Tensor:
        update = maps
        for norm, convolution in zip(self.norms, self.convolutions, strict=True):
            update = convolution(self.kernel.pad(torch.relu(norm(update))))
        return torch.add(update, self.shortcut(maps))


def _build_block(spec: BlockSpec, channels: int, normalize: bool) -> Block:
    if len(spec) == 5:
        return ConvolutionBlock(channels, spec[4], Window(*spec[1:4]), normalize)
    if len(spec) == 4:
        return PoolingBlock(channels, Window(*spec[1:]), average=spec[0] == "A")
    if not normalize:
        raise UserError('an "R" block in convolutions needs batch_normalize=True')
    return ResidualBlock(channels, spec[2], spec[1])


class CNNEncoder(SpatialStatefulWithOutput):
    """Convolutions over images with values from 0 to 255. Black pixels count as padding.

    `convolutions` holds `("C", size, stride, padding, channels)`, max or average pooling as
    `("M" or "A", size, stride, padding)`, and residual blocks as `("R", size, channels)`. The
    output is the last map's mean, or the `fully_connected` layers on all of it, which alone have
    dropout.
    """

    def __init__(
        self,
        data_id: str,
        convolutions: Sequence[BlockSpec],
        image_height: Size,
        image_width: Size,
        pixel_dim: Size,
        fully_connected: Sequence[Size] | None = None,
        batch_normalize: bool = False,
        dropout: Rate = 0.5,
    ) -> None:
        super().__init__()
        self.data_id = data_id
        self.image_shape = height, width, channels = image_height, image_width, pixel_dim
        self.blocks = Layers[Block]()
        for spec in convolutions:
            block = _build_block(spec, channels, batch_normalize)
            if min(map(block.window.extent, (height, width))) < 1:
                cause = (
                    f"in convolutions, {spec} does not fit on the {height}x{width} map before it"
                )
                raise UserError(cause, 'use fewer layers, or "same" padding', key="convolutions")
            height, width = map(block.window.extent, (height, width))
            channels = block.channels
            self.blocks.append(block)
        self.height, self.dimension = height, channels
        self.mlp = MLP(height * width * channels, fully_connected or [], torch.relu, dropout)
        self.output_size = self.mlp.output_size if fully_connected else channels

    @once_per_batch
    def _images(self, run: Run) -> Tensor:
        keys = "image_height, image_width and pixel_dim"
        images = np.stack(read_arrays(run.batch, self.data_id, self.image_shape, keys))
        return run.tensor(images).permute(0, 3, 1, 2) / 255

    @once_per_batch
    def spatial_states(self, run: Run) -> Tensor:
        maps = self._images(run)
        for block in self.blocks:
            maps = block(maps)
        return maps.permute(0, 2, 3, 1)

    @once_per_batch
    def spatial_mask(self, run: Run) -> Tensor:
        mask = (self._images(run) != 0).any(1, keepdim=True).float()
        for block in self.blocks:
            mask = block.window.maximum(mask)
        return mask.squeeze(1)

    @once_per_batch
    def output(self, run: Run) -> Tensor:
        states = self.spatial_states(run)
        return self.mlp(states.flatten(1)) if self.mlp.layers else states.mean((1, 2))


class CNNTemporalView(TemporalStatefulWithOutput):
    """A `CNNEncoder`'s columns from left to right, as a sequence. The output is the encoder's."""

    def __init__(self, cnn: CNNEncoder) -> None:
        super().__init__()
        self.cnn = cnn
        self.dimension = cnn.height * cnn.dimension
        self.output_size = cnn.output_size

    @once_per_batch
    def temporal_states(self, run: Run) -> Tensor:
        return self.cnn.spatial_states(run).transpose(1, 2).flatten(2)

    @once_per_batch
    def temporal_mask(self, run: Run) -> Tensor:
        return self.cnn.spatial_mask(run).amax(1)

    def output(self, run: Run) -> Tensor:
        return self.cnn.output(run)

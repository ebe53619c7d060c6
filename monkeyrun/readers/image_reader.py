"""Readers of lists of images."""

from __future__ import annotations

import logging
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from monkeyrun.errors import UserError, suggest
from monkeyrun.readers.reader import FileReader, listed_files_reader

log = logging.getLogger(__name__)

Size = tuple[int, int]
"""Width and height, in Pillow's order."""

_VGG_MEANS = np.array([123.68, 116.779, 103.939], np.float32)


def image_reader(
    pad_w: int,
    pad_h: int,
    channels: int = 3,
    prefix: str = "",
    rescale_w: bool = False,
    rescale_h: bool = False,
    keep_aspect_ratio: bool = False,
    mode: str = "RGB",
) -> FileReader:
    """Each line names an image under `prefix`. An item is (pad_h, pad_w, channels), from 0 to 255.

    The image is converted to Pillow's `mode`, rescaled on the chosen sides, cropped centrally, and
    padded with zeros on the right and at the bottom. One that cannot be decoded is black.
    """
    _check_size(pad_w=pad_w, pad_h=pad_h)
    _check_channels(mode, channels)
    if keep_aspect_ratio and not (rescale_w or rescale_h):
        cause = "the aspect ratio can be kept only in rescaling"
        raise UserError(cause, "set rescale_w or rescale_h", key="keep_aspect_ratio")
    if rescale_w != rescale_h and not keep_aspect_ratio:
        cause = "rescaling one side needs keep_aspect_ratio=True"
        raise UserError(cause, key="rescale_w" if rescale_w else "rescale_h")

    def load(path: Path) -> NDArray[np.float32]:
        image = _open(path, mode, (pad_w, pad_h))
        width, height = image.size
        if keep_aspect_ratio:
            by_width = not rescale_h or (rescale_w and pad_w * height <= pad_h * width)
            new, old = (pad_w, width) if by_width else (pad_h, height)
            image = image.resize((max(width * new // old, 1), max(height * new // old, 1)))
        elif rescale_w:
            image = image.resize((pad_w, pad_h), Image.Resampling.BILINEAR)
        return _crop_and_pad(image, (pad_w, pad_h))

    return listed_files_reader(load, prefix)


def imagenet_reader(
    prefix: str,
    target_width: int = 227,
    target_height: int = 227,
    vgg_normalization: bool = False,
    zero_one_normalization: bool = False,
) -> FileReader:
    """Each line names an image under `prefix`, which is rescaled to cover the target, and cropped.

    `vgg_normalization` subtracts ImageNet's mean colour, then `zero_one_normalization` divides by
    255. An item is (target_height, target_width, 3).
    """
    _check_size(target_width=target_width, target_height=target_height)
    size = target_width, target_height

    def load(path: Path) -> NDArray[np.float32]:
        image = ImageOps.fit(_open(path, "RGB", size), size)
        pixels = np.array(image, np.float32)
        if vgg_normalization:
            pixels -= _VGG_MEANS
        if zero_one_normalization:
            pixels /= 255
        return pixels

    return listed_files_reader(load, prefix)


def _check_size(**sides: int) -> None:
    for key, side in sides.items():
        if side < 1:
            raise UserError(f"{key} is {side}", "use 1 or more", key=key)


def _check_channels(mode: str, channels: int) -> None:
    if mode not in Image.MODES:
        raise UserError(f"Pillow has no mode {mode}", suggest(mode, Image.MODES), key="mode")
    if (bands := Image.getmodebands(mode)) != channels:
        cause = f"an image in mode {mode} does not have {channels} channels"
        raise UserError(cause, f"set channels={bands}", key="mode")


def _open(path: Path, mode: str, size_if_black: Size) -> Image.Image:
    try:
        with Image.open(path) as file:
            image: Image.Image = file.convert(mode)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        log.warning("%s cannot be decoded, so a black image takes its place: %s", path, error)
        image = Image.new(mode, size_if_black)
    return image


def _crop_and_pad(image: Image.Image, size: Size) -> NDArray[np.float32]:
    width, height = size
    left, top = max(image.width - width, 0) // 2, max(image.height - height, 0) // 2
    window = image.crop((left, top, left + width, top + height))  # zero outside the image
    return np.array(window, np.float32).reshape(height, width, -1)

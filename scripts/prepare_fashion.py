"""Writes a few thousand images of Fashion-MNIST (Xiao, Rasul and Vollgraf 2017) as PNG files.

SOURCE has the four original files. Debian's package dataset-fashion-mnist puts them in the default.

usage: python scripts/prepare_fashion.py [SOURCE] [FOLDER]
"""

import gzip
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from monkeyrun.files import write_text

CLASSES = "top trouser pullover dress coat sandal shirt sneaker bag boot".split()
SPLITS = {
    "train": ("train", range(2000)),
    "dev": ("train", range(2000, 2300)),
    "test": ("t10k", range(1000)),
}


def numbers(path: Path, header: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)


def main(source: str = "/usr/share/datasets/fashion-mnist", folder: str = "data/fashion") -> None:
    Path(folder, "images").mkdir(parents=True, exist_ok=True)
    for split, (origin, rows) in SPLITS.items():
        images = numbers(Path(source, f"{origin}-images-idx3-ubyte.gz"), 16).reshape(-1, 28, 28)
        labels = numbers(Path(source, f"{origin}-labels-idx1-ubyte.gz"), 8)
        for row in rows:
            Image.fromarray(images[row]).save(Path(folder, "images", f"{split}{row}.png"))
        write_text(Path(folder, f"{split}.images"), "".join(f"{split}{row}.png\n" for row in rows))
        names = (CLASSES[labels[row]] for row in rows)
        write_text(Path(folder, f"{split}.labels"), "".join(f"{name}\n" for name in names))


if __name__ == "__main__":
    main(*sys.argv[1:])

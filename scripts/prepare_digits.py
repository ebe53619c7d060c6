"""Splits scikit-learn's 1,797 handwritten digits (Alpaydin and Kaynak 1998) into three sets.

usage: python scripts/prepare_digits.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def main(folder: Path) -> None:
    digits = load_digits()
    images = (digits.images[..., None] * 255 / 16).astype(np.float32)
    order = np.random.default_rng(0).permutation(len(images))
    folder.mkdir(parents=True, exist_ok=True)
    for split, rows in zip(("test", "dev", "train"), np.split(order, [300, 500]), strict=True):
        labels = digits.target[rows]
        np.save(folder / f"{split}.npy", images[rows])
        (folder / f"{split}.digits").write_text("".join(f"{n}\n" for n in labels))
        (folder / f"{split}.names").write_text("".join(" ".join(NAMES[n]) + "\n" for n in labels))


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "data/digits"))

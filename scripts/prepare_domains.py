"""Mixes a treebank's sentences with as many of Multi30k's, in lower case, each with its origin.

usage: python scripts/prepare_domains.py [TREEBANK_FOLDER] [MULTI30K_FOLDER] [FOLDER]
"""

import sys
from pathlib import Path

from monkeyrun.files import read_lines, write_text
from monkeyrun.readers.conllu_reader import conllu_reader

SPLITS = {"train": "train", "dev": "val", "test": "test"}


def main(
    treebank: str = "data/ud-partut", multi30k: str = "data/multi30k", folder: str = "data/domains"
) -> None:
    for split, name in SPLITS.items():
        (path,) = Path(treebank).glob(f"*-{split}.conllu")
        sentences = (" ".join(words).lower() for words in conllu_reader("form")([str(path)]))
        pairs = zip(sentences, read_lines(Path(multi30k, f"{name}.tok.en")), strict=False)
        rows = (f"{sentence}\ttreebank\n{caption}\tcaptions\n" for sentence, caption in pairs)
        write_text(Path(folder, f"{split}.tsv"), "".join(rows))


if __name__ == "__main__":
    main(*sys.argv[1:])

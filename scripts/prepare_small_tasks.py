"""Makes the data of two small tasks for `monkeyrun init`, and prints their trivial baselines.

`language`: is a word of SIGMORPHON 2021 task 1 Dutch, French or Hungarian?
`inflection`: from a lemma and its features to the form, for the word types of a UD treebank.

usage: python scripts/prepare_small_tasks.py [SIGMORPHON_FOLDER] [TREEBANK_FOLDER] [FOLDER]
"""

import sys
from collections import Counter
from pathlib import Path

from monkeyrun.files import read_lines, write_text
from monkeyrun.readers.conllu_reader import conllu_reader

SPLITS = ("train", "dev", "test")


def languages(source: Path, folder: Path) -> None:
    for split in SPLITS:
        rows = [
            (line.split("\t")[0], language)
            for language in ("dut", "fre", "hun")
            for line in read_lines(source / f"{language}_{split}.tsv")
        ]
        write_text(folder / f"language.{split}.tsv", "".join(f"{w}\t{c}\n" for w, c in rows))
    commonest = max(Counter(language for _, language in rows).values())
    print(f"language: the commonest class is {commonest / len(rows):.1%} of {len(rows)} test words")


def inflection(source: Path, folder: Path) -> None:
    """No pair of a lemma and features is in two splits."""
    seen = set()
    for split in SPLITS:
        (path,) = source.glob(f"*-{split}.conllu")
        columns = (conllu_reader(name)([str(path)]) for name in ("lemma", "form", "upos", "feats"))
        rows = []
        for sentence in zip(*columns, strict=True):
            for lemma, form, upos, feats in zip(*sentence, strict=True):
                key = lemma.lower(), f"{upos}|{feats}"
                if upos in ("NOUN", "VERB", "ADJ") and form.isalpha() and key not in seen:
                    seen.add(key)
                    rows.append((key[0], form.lower(), key[1]))
        write_text(folder / f"inflection.{split}.tsv", "".join("\t".join(r) + "\n" for r in rows))
    copies = sum(lemma == form for lemma, form, _ in rows)
    print(
        f"inflection: the form is the lemma in {copies / len(rows):.1%} of {len(rows)} test words"
    )


def main(
    sigmorphon: str = "data/sigmorphon2021", treebank: str = "data/ud-partut", folder: str = "data"
) -> None:
    languages(Path(sigmorphon), Path(folder))
    inflection(Path(treebank), Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])

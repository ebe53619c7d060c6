"""The mapping between tokens and indices, and the ways of making one."""

from monkeyrun.vocabulary.core import END, PAD, SPECIAL_TOKENS, START, UNK, Vocabulary
from monkeyrun.vocabulary.counted import from_dataset
from monkeyrun.vocabulary.listed import (
    from_bpe,
    from_json,
    from_nematus_json,
    from_t2t_vocabulary,
    from_wordlist,
)

__all__ = [
    "END",
    "PAD",
    "SPECIAL_TOKENS",
    "START",
    "UNK",
    "Vocabulary",
    "from_bpe",
    "from_dataset",
    "from_json",
    "from_nematus_json",
    "from_t2t_vocabulary",
    "from_wordlist",
]

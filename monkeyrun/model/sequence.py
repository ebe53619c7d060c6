"""Text as a sequence of embeddings."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from monkeyrun.bounds import Count, Size
from monkeyrun.errors import UserError
from monkeyrun.graph import Context, Part, Run, once_per_batch
from monkeyrun.graph.part import inputs_of, walk
from monkeyrun.model.inputs import Tokens, read_tokens
from monkeyrun.model.stateful import TemporalStateful
from monkeyrun.nn.layers import embedding_table
from monkeyrun.vocabulary import PAD, UNK, Vocabulary


class EmbeddedFactorSequence(TemporalStateful):
    """Embeds several aligned series, such as words and their tags, and joins the embeddings.

    `embeddings_source` lends its tables. With `sparse_gradients`, an update touches only the rows
    of the batch's tokens.
    """

    def __init__(
        self,
        vocabularies: Sequence[Vocabulary],
        data_ids: Sequence[str],
        embedding_sizes: Sequence[Size],
        max_length: Count | None = None,
        add_start_symbol: bool = False,
        add_end_symbol: bool = False,
        scale_embeddings_by_depth: bool = False,
        trainable: bool = True,
        embeddings_source: EmbeddedFactorSequence | None = None,
        sparse_gradients: bool = False,
    ) -> None:
        super().__init__()
        if not len(vocabularies) == len(data_ids) == len(embedding_sizes) > 0:
            raise UserError(
                "vocabularies, data_ids and embedding_sizes need one item for each factor, and "
                f"have {len(vocabularies)}, {len(data_ids)} and {len(embedding_sizes)}"
            )
        self.vocabularies = list(vocabularies)
        self.data_ids = list(data_ids)
        self.max_length = max_length
        self.add_start_symbol = add_start_symbol
        self.add_end_symbol = add_end_symbol
        self.scale_embeddings_by_depth = scale_embeddings_by_depth
        self.dimension = sum(embedding_sizes)
        if embeddings_source is None:
            tables = [
                embedding_table(
                    len(v), size, scaled=scale_embeddings_by_depth, sparse=sparse_gradients
                )
                for v, size in zip(vocabularies, embedding_sizes, strict=True)
            ]
            self.embeddings = nn.ModuleList(tables).requires_grad_(trainable)
        else:
            tables = embeddings_source.lend(vocabularies, embedding_sizes, sparse_gradients)
            if not trainable and tables[0].weight.requires_grad:
                fix = "set trainable=False in the section that lends them"
                raise UserError("borrowed embeddings cannot be frozen here", fix, key="trainable")
            self.embeddings = nn.ModuleList(tables)
            self.borrow_from(embeddings_source)

    @property
    def tables(self) -> list[nn.Embedding]:
        return [table for table in self.embeddings if isinstance(table, nn.Embedding)]

    def lend(
        self, vocabularies: Sequence[Vocabulary], sizes: Sequence[int | None], sparse: bool
    ) -> list[nn.Embedding]:
        """The tables, for a part that names this one as `embeddings_source`, if they fit it."""
        key = "embeddings_source"
        if [v.fingerprint for v in vocabularies] != [v.fingerprint for v in self.vocabularies]:
            raise UserError(f"{key} has another vocabulary", "use the same in both", key=key)
        own = [table.embedding_dim for table in self.tables]
        if any(size not in (None, mine) for size, mine in zip(sizes, own, strict=True)):
            cause = f"{key} has embeddings of size {own}, not {list(sizes)}"
            raise UserError(cause, "give both the same size", key=key)
        if sparse and not self.tables[0].sparse:
            fix = "set sparse_gradients in the section that lends them"
            raise UserError("the borrowed embeddings are dense", fix, key="sparse_gradients")
        return self.tables

    def required_series(self, context: Context) -> list[str]:
        return self.data_ids

    def check_data(self, run: Run) -> None:
        self.factors(run)

    @once_per_batch
    def factors(self, run: Run) -> list[Tokens]:
        symbols = {"start": self.add_start_symbol, "end": self.add_end_symbol}
        for data_id in self.data_ids[1:]:
            run.batch.check_aligned(self.data_ids[0], data_id)
        return [
            read_tokens(run.batch, data_id, vocabulary, self.max_length, **symbols)
            for data_id, vocabulary in zip(self.data_ids, self.vocabularies, strict=True)
        ]

    @once_per_batch
    def temporal_states(self, run: Run) -> Tensor:
        embedded = []
        factors = zip(self.tables, self.vocabularies, self.factors(run), strict=True)
        for table, vocabulary, tokens in factors:
            if self.training and vocabulary.unk_sample_prob:
                tokens = _forget_singletons(tokens, vocabulary)
            vectors = table(run.tensor(tokens.indices))
            scale = math.sqrt(table.embedding_dim)
            embedded.append(vectors * scale if self.scale_embeddings_by_depth else vectors)
        states = embedded[0] if len(embedded) == 1 else torch.cat(embedded, -1)
        return states * self.temporal_mask(run).unsqueeze(-1)

    @once_per_batch
    def temporal_mask(self, run: Run) -> Tensor:
        return run.tensor(self.factors(run)[0].indices != PAD).float()

    def lengths(self, run: Run) -> Tensor:
        return torch.from_numpy(self.factors(run)[0].lengths)

    @once_per_batch
    def words(self, run: Run) -> list[list[str]]:
        """The first factor's tokens as the data has them, one for each state."""
        rows = zip(run.batch[self.data_ids[0]], self.lengths(run).tolist(), strict=True)
        start = ["<s>"] * self.add_start_symbol
        return [[*start, *row, "</s>"][:length] for row, length in rows]


class EmbeddedSequence(EmbeddedFactorSequence):
    """Embeds one series of tokens. The options are those of `EmbeddedFactorSequence`."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        data_id: str,
        embedding_size: Size,
        max_length: Count | None = None,
        add_start_symbol: bool = False,
        add_end_symbol: bool = False,
        scale_embeddings_by_depth: bool = False,
        trainable: bool = True,
        embeddings_source: EmbeddedFactorSequence | None = None,
        sparse_gradients: bool = False,
    ) -> None:
        super().__init__(
            [vocabulary],
            [data_id],
            [embedding_size],
            max_length,
            add_start_symbol,
            add_end_symbol,
            scale_embeddings_by_depth,
            trainable,
            embeddings_source,
            sparse_gradients,
        )

    @property
    def vocabulary(self) -> Vocabulary:
        return self.vocabularies[0]


def text_inputs(part: Part) -> list[EmbeddedFactorSequence]:
    """The embedded sequences that a part's results are computed from."""
    return [other for other in walk([part], inputs_of) if isinstance(other, EmbeddedFactorSequence)]


def _forget_singletons(tokens: Tokens, vocabulary: Vocabulary) -> Tokens:
    """Turns some of the words that were seen once into `<unk>`, which is thus learnt."""
    drawn = torch.rand(tokens.indices.shape).numpy() < vocabulary.unk_sample_prob
    forgotten = drawn & vocabulary.singletons[tokens.indices]
    return tokens._replace(indices=np.where(forgotten, UNK, tokens.indices))

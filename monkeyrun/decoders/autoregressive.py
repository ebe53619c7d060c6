"""What all decoders that generate token by token have in common."""

from __future__ import annotations

from abc import abstractmethod
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from monkeyrun.decoders import search
from monkeyrun.decoders.head import Loss, Members, TokenHead
from monkeyrun.decoders.sampled_softmax import SampledSoftmax
from monkeyrun.decoders.search import Rollout, State, Step
from monkeyrun.errors import UserError
from monkeyrun.graph import Context, Part, Run, once_per_batch
from monkeyrun.model.inputs import Tokens, read_tokens
from monkeyrun.model.sequence import EmbeddedSequence
from monkeyrun.nn.cross_entropy import linear_cross_entropy
from monkeyrun.nn.layers import Dense, Dropout, embedding_table
from monkeyrun.nn.layout import Ragged
from monkeyrun.nn.linear import linear
from monkeyrun.nn.packing import Packing
from monkeyrun.vocabulary import PAD, START, UNK, Vocabulary


class Softmax(NamedTuple):
    """The arguments about a decoder's output distribution."""

    tie_embeddings: bool
    label_smoothing: float | None
    suppress_unk: bool
    sampled_softmax: int | None


class Forced(NamedTuple):
    """A teacher-forced pass: `hidden` (tokens, size) predicts `targets` (tokens,)."""

    hidden: Tensor
    targets: Tensor
    layout: Ragged


class Replay(NamedTuple):
    """Each step of the greedy output: `logits`, and weights (batch, time, positions)."""

    logits: Tensor
    weights: dict[Part, Tensor]


class AutoregressiveDecoder(TokenHead):
    """A subclass gives `start` and `step` for search, and the same as `hidden_states` at once."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        data_id: str,
        max_output_len: int,
        dropout: float,
        softmax: Softmax,
    ) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.data_id = data_id
        self.max_output_len = max_output_len
        self.dropout = Dropout(dropout)
        self.softmax = softmax
        samples = softmax.sampled_softmax
        self.sampler = SampledSoftmax(vocabulary, samples) if samples else None
        if softmax.label_smoothing and samples:
            raise UserError("label_smoothing needs the full softmax", "remove sampled_softmax")

    def create_embeddings(
        self, size: int | None, source: EmbeddedSequence | None, sparse: bool
    ) -> int:
        """Makes or borrows `embeddings`, and says how wide they are."""
        tied = self.softmax.tie_embeddings
        if sparse and tied:
            raise UserError("sparse_gradients is not possible with tie_embeddings")
        if source is not None:
            (self.embeddings,) = source.lend([self.vocabulary], [size], sparse)
            self.borrow_from(source)
        elif size is not None:
            self.embeddings = embedding_table(
                len(self.vocabulary), size, scaled=tied, sparse=sparse
            )
        else:
            raise UserError("lacks the key embedding_size", "add it, or an embeddings_source")
        return self.embeddings.embedding_dim

    def create_output_layer(self, hidden_size: int) -> None:
        tied, size = self.softmax.tie_embeddings, self.embeddings.embedding_dim
        if tied and hidden_size != size:
            cause = (
                f"tie_embeddings needs outputs as wide as the embeddings, {size}, not {hidden_size}"
            )
            raise UserError(cause, "give the output_projection that size")
        self.output: nn.Linear | None = None if tied else Dense(hidden_size, len(self.vocabulary))

    @abstractmethod
    def start(self, run: Run) -> State:
        """The state before the first token."""

    @abstractmethod
    def step(self, state: State, tokens: Tensor) -> Step:
        """Reads one token (hypotheses,) for each hypothesis."""

    @abstractmethod
    def hidden_states(self, run: Run, inputs: Tensor, layout: Ragged) -> Tensor:
        """What the output layer reads (tokens, size), after each of the packed `inputs`."""

    def output_layer(self) -> tuple[Tensor, Tensor | None]:
        if self.output is None:
            return self.embeddings.weight, None
        return self.output.weight, self.output.bias

    def _search_layer(self) -> tuple[Tensor, Tensor | None]:
        """`suppress_unk` acts here alone: it would make an unknown reference cost a billion."""
        weight, bias = self.output_layer()
        if self.softmax.suppress_unk:
            penalty = weight.new_zeros(len(weight))
            penalty[UNK] = -1e9
            bias = penalty if bias is None else bias + penalty
        return weight, bias

    def logits_of(self, hidden: Tensor) -> Tensor:
        """The logits of a `step`."""
        return linear(hidden, *self._search_layer())

    # Teacher forcing

    @once_per_batch
    def targets(self, run: Run) -> Tokens:
        return read_tokens(run.batch, self.data_id, self.vocabulary, self.max_output_len, end=True)

    def force(self, run: Run, tokens: Tensor, lengths: Tensor) -> Forced:
        """Makes the decoder generate `tokens` (batch, time). Nothing is memoised."""
        layout = Ragged(Packing(lengths, run.device), tokens.shape[1])
        tokens = tokens.to(run.device, non_blocking=True)
        inputs = layout.pack(F.pad(tokens[:, :-1], (1, 0), value=START))
        return Forced(self.hidden_states(run, inputs, layout), layout.pack(tokens), layout)

    def xents_of(self, forced: Forced, temperature: float = 1.0) -> Tensor:
        """(batch, time) the cross-entropy of each forced token, as a search would see it."""
        hidden, (weight, bias) = forced.hidden, self._search_layer()
        if temperature != 1:
            hidden, bias = hidden / temperature, None if bias is None else bias / temperature
        return forced.layout.unpack(linear_cross_entropy(hidden, weight, bias, forced.targets))

    @once_per_batch
    def _forced(self, run: Run) -> Forced:
        indices, lengths, _ = self.targets(run)
        return self.force(run, torch.from_numpy(indices), torch.from_numpy(lengths))

    @once_per_batch
    def train_logits(self, run: Run) -> Tensor:
        """(batch, time, vocabulary)"""
        forced = self._forced(run)
        return forced.layout.unpack(linear(forced.hidden, *self.output_layer()))

    @once_per_batch
    def train_xents(self, run: Run) -> Tensor:
        forced = self._forced(run)
        xents = linear_cross_entropy(forced.hidden, *self.output_layer(), forced.targets)
        return forced.layout.unpack(xents * (forced.targets != PAD))

    def loss_in_train(self, run: Run) -> Loss:
        """Smoothing and sampling are for training. Every reported loss is the true one."""
        hidden, targets, _ = self._forced(run)
        if self.sampler is not None:
            xents = self.sampler.xents(hidden, *self.output_layer(), targets)
        else:
            smoothing = self.softmax.label_smoothing or 0.0
            xents = linear_cross_entropy(hidden, *self.output_layer(), targets, smoothing)
        return Loss((xents * (targets != PAD)).sum(), self.target_count(run))

    # Search

    def greedy(
        self, members: Members[Self], choose: search.Choice = search.most_probable
    ) -> Rollout:
        """The ensemble's greedy output, compared with the references if they are being scored."""
        run = members[0][1]

        def compute() -> Rollout:
            scored = run.context is Context.EVAL and self.data_id in run.batch
            references = run.tensor(self.targets(run).indices) if scored else None
            if references is not None and self.softmax.suppress_unk:
                references = references.masked_fill(references == UNK, PAD)
            with run.computing(self, "greedy"):
                return search.roll_out(members, choose, self.max_output_len, references)

        return run.once((choose, *members), compute)

    def predict(self, members: Members[Self]) -> list[list[int]]:
        return self.greedy(members).rows()

    def confidence(self, run: Run) -> Tensor:
        tokens, lengths, _ = self.greedy([(self, run)])
        with run.computing(self, "confidence"):
            return -self.xents_of(self.force(run, tokens, lengths)).sum(1)

    @once_per_batch
    def replay(self, run: Run) -> Replay:
        tokens = self.greedy([(self, run)]).tokens.to(run.device)
        steps: list[Step] = []
        for inputs in F.pad(tokens[:, :-1], (1, 0), value=START).T:
            steps.append(self.step(steps[-1].state if steps else self.start(run), inputs))
        weights = {a: torch.cat([step.weights[a]() for step in steps], 1) for a in steps[0].weights}
        logits = torch.stack([step.logits for step in steps], 1)
        return Replay(logits, {attention: own.float() for attention, own in weights.items()})

    @once_per_batch
    def runtime_logits(self, run: Run) -> Tensor:
        """(batch, time, vocabulary) along the greedy output."""
        return self.replay(run).logits

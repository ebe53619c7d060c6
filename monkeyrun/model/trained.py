"""A part of an earlier run, in a new experiment."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

from torch import Tensor

from monkeyrun.errors import UserError
from monkeyrun.files import Source
from monkeyrun.graph import Context, Model, Part, Plan, Run, once_per_batch
from monkeyrun.graph.part import inputs_of, walk
from monkeyrun.graph.plan import LAST_STEP
from monkeyrun.graph.run import Examples
from monkeyrun.model.relay import Relay, relaying
from monkeyrun.model.sequence import text_inputs
from monkeyrun.model.stateful import TemporalStateful
from monkeyrun.model.subwords import Pooling, Sentence, Windows
from monkeyrun.nn.layers import length_mask
from monkeyrun.vocabulary import SPECIAL_TOKENS, UNK


def from_experiment(
    directory: Source,
    part: str,
    data_id: str | Sequence[str] | None = None,
    random_init: bool = False,
    subword_pooling: Pooling | None = None,
    trust_code: bool = False,
) -> Part:
    """An encoder of a finished run, with its inputs, vocabulary, preprocessing and weights.

    It reads the series that the run read from files, or `data_id` in their place, as `predict`
    would read those lines. `random_init` gives its untrained twin, with default initial values.
    With `subword_pooling` there is one state for each word of the data, however the run split it.
    The new run keeps all that it needs of the old one. `trust_code` lets that directory name code
    outside monkeyrun.
    """
    # Here, since reading a run takes every layer above this one.
    from monkeyrun.experiment.excerpt import Excerpt

    excerpt = Excerpt(directory, part, random_init=random_init, trust_code=trust_code)
    data_ids = [data_id] if isinstance(data_id, str) else list(data_id or excerpt.sources)
    if len(data_ids) != len(excerpt.sources):
        fix = "list one series for each of them"
        raise UserError(f"{part} reads the series {excerpt.sources}", fix, key="data_id")
    if subword_pooling is None:
        return relaying(_Trained, excerpt.part)(excerpt, data_ids)
    return relaying(_TrainedByWord, excerpt.part)(excerpt, data_ids, subword_pooling)


class OldRun(Protocol):
    """A part in a model of its own, and how its run made batches of the series `sources`."""

    part: Part
    model: Model
    sources: list[str]
    files: dict[str, bytes]

    def parse(self, series: str, line: str) -> Any:
        """The item that the run's reader makes of a line."""

    def batch_of(self, items: Mapping[str, Sequence[Any]]) -> Examples:
        """The items, and all that the run's preprocessors derive from them."""


class _Trained(Relay):
    """The old parts are its submodules, so the new graph trains or freezes them as one."""

    def __init__(self, old: OldRun, data_ids: list[str]) -> None:
        super().__init__(old.part)
        self._old = old
        self.data_ids = data_ids
        for part in walk([old.part], inputs_of):
            self.add_module(f"from_{old.model.labels[part]}".replace(".", "_"), part)
        # What the old run's views keep frozen for good stays so.
        reached = set(
            Plan(old.model, [old.part], Context.TRAIN, step=LAST_STEP).parameters.values()
        )
        for parameter in self.parameters():
            parameter.requires_grad_(parameter in reached)

    def required_series(self, context: Context) -> list[str]:
        return self.data_ids

    def vocabulary_fingerprints(self) -> list[str]:
        return [own for part in self._old.model.parts for own in part.vocabulary_fingerprints()]

    def files_to_keep(self) -> dict[str, bytes]:
        return self._old.files

    def check_data(self, run: Run) -> None:
        inner = self._inner(run)
        for part in inner.plan.parts:
            part.check_data(inner)

    def check_updates(self, updated: Collection[Tensor]) -> None:
        try:
            for part in self._old.model.parts:
                part.check_updates(updated)
        except UserError as error:
            cause = f"in the old run, {error.cause}"
            raise UserError(cause, "put a view after this part", key="part") from error

    def _batch(self, run: Run) -> Examples:
        items = {}
        for source, data_id in zip(self._old.sources, self.data_ids, strict=True):
            pairs = zip(run.batch[data_id], run.batch.lines(data_id), strict=True)
            items[source] = [self._reread(source, item, line) for item, line in pairs]
        return self._old.batch_of(items)

    def _reread(self, source: str, item: Any, line: str | None) -> Any:
        """Where both runs read words, one with a space inside, such as `10 000`, stays whole."""
        if line is None:
            return item
        again = self._old.parse(source, line)
        are_words = isinstance(again, list) and again == line.split() and " ".join(item) == line
        return item if are_words else again

    @once_per_batch
    def _inner(self, run: Run) -> Run:
        outer, model = run.plan.model, copy.copy(self._old.model)
        model.device, model.dtype, model.precision = outer.device, outer.dtype, outer.precision
        context = Context.TRAIN if self in run.plan.training else Context.PREDICT
        records = self in run.plan.recording and context is Context.PREDICT
        plan = Plan(model, [self._old.part], context, step=LAST_STEP, differentiable=records)
        return Run(plan, self._batch(run), (run.seed, outer.labels[self]))

    def relay(self, run: Run, member: str, *arguments: int) -> Tensor:
        result: Tensor = getattr(self._old.part, member)(self._inner(run), *arguments)
        return result


class _TrainedByWord(_Trained):
    def __init__(self, old: OldRun, data_ids: list[str], pooling: Pooling) -> None:
        super().__init__(old, data_ids)
        texts = text_inputs(old.part)
        series = [name for text in texts for name in text.data_ids]
        if len(series) != 1 or len(data_ids) != 1 or not isinstance(old.part, TemporalStateful):
            cause = f"{old.part.name} is no sequence of states over one embedded text"
            fix = "remove subword_pooling; for a part that is from_experiment itself, set it there"
            raise UserError(cause, fix, key="subword_pooling")
        self.pooling = pooling
        self._series, self._text = series[0], texts[0]

    def _pieces(self, lines: Sequence[str]) -> Sequence[list[str]]:
        old, (source,) = self._old, self._old.sources
        items = [old.parse(source, line) for line in lines]
        return old.batch_of({source: items})[self._series]

    @once_per_batch
    def _windows(self, run: Run) -> Windows[str]:
        sentences = run.batch.tokens(self.data_ids[0])
        distinct = list(dict.fromkeys(word for words in sentences for word in words))
        pieces = self._pieces([*map(" ".join, sentences), *distinct])
        by_word = dict(zip(distinct, pieces[len(sentences) :], strict=True))
        aligned = []
        for row, words in enumerate(sentences):
            if (sentence := _align(pieces[row], [by_word[word] for word in words])) is None:
                cause = f"the preprocessing of {self.name} does not keep these words apart"
                where = run.batch.where(self.data_ids[0], row)
                raise UserError(cause, "remove subword_pooling", where=where)
            aligned.append(sentence)
        text = self._text
        capacity = max((text.max_length or 4096) - text.add_end_symbol, 1)
        return Windows(aligned, capacity, text.add_start_symbol, self.pooling)

    def _batch(self, run: Run) -> Examples:
        return self._old.batch_of({self._series: self._windows(run).rows})

    def relay(self, run: Run, member: str, *arguments: int) -> Tensor:
        windows = self._windows(run)
        if member == "temporal_mask":
            return length_mask(windows.lengths, windows.time, run.device)
        result = super().relay(run, member, *arguments)
        if member == "output":
            return windows.by_sentence(result)
        if result.shape[1] != self._text.layout(self._inner(run)).time:
            cause = f"{self.name} does not have a state for each token that it reads"
            raise UserError(cause, "remove subword_pooling")
        return windows.by_word(result)


def _align(whole: list[str], words: list[list[str]]) -> Sentence[str] | None:
    """Finds each word's pieces among the sentence's, which may have others, such as spaces."""
    pieces, spans, start = list(whole), [], 0
    for own in words:
        if not own:  # the preprocessing drops this word, which needs a state all the same
            own = [SPECIAL_TOKENS[UNK]]
            pieces[start:start] = own
        while pieces[start : start + len(own)] != own:
            start += 1
            if start >= len(pieces):
                return None
        spans.append(range(start, start + len(own)))
        start += len(own)
    return Sentence(pieces, spans)

"""Which examples go into a batch together. Only lengths and row numbers are seen here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monkeyrun.dataset.columns import Integers
from monkeyrun.errors import UserError

# A pool is sorted by length. Larger ones waste less on padding, and repeat more batches.
_BATCHES_PER_POOL = 100


@dataclass(frozen=True)
class BatchingScheme:
    """How examples are grouped: by `batch_size`, by `batch_tokens` or by `bucket_boundaries`.

    An example's length is the greatest among its series, `ignore_series` aside. `batch_tokens`
    bounds a batch's longest length times its examples. An example goes to the bucket of the first
    boundary that is not below its length, and `bucket_batch_sizes` has one more size for the rest.
    With `bucket_span` its bucket is length // span. `sort_by_length` trains on batches of similar
    length, from shuffled pools and in shuffled order. `drop_remainder` leaves incomplete batches
    out of training, never out of inference.
    """

    batch_size: int | None = None
    drop_remainder: bool = False
    bucket_boundaries: Sequence[int] | None = None
    bucket_batch_sizes: Sequence[int] | None = None
    ignore_series: Sequence[str] | None = None
    batch_tokens: int | None = None
    sort_by_length: bool = False
    bucket_span: int | None = None

    def __post_init__(self) -> None:
        if [self.batch_size, self.batch_tokens, self.bucket_boundaries].count(None) != 2:
            raise UserError("set exactly one of batch_size, batch_tokens and bucket_boundaries")
        for key in ("batch_size", "batch_tokens", "bucket_span", "bucket_batch_sizes"):
            if (value := getattr(self, key)) is not None and np.any(np.less(value, 1)):
                raise UserError(f"{key} is {value}", "use 1 or more", key=key)
        if self.bucket_boundaries is None:
            if self.bucket_batch_sizes is not None:
                raise UserError("the sizes need bucket_boundaries", key="bucket_batch_sizes")
        elif self.bucket_span is not None:
            raise UserError("set either bucket_span or bucket_boundaries", key="bucket_span")
        elif list(self.bucket_boundaries) != sorted(set(self.bucket_boundaries)):
            raise UserError("the boundaries must increase", key="bucket_boundaries")
        elif len(self.bucket_batch_sizes or ()) != len(self.bucket_boundaries) + 1:
            raise UserError(
                f"the boundaries make {len(self.bucket_boundaries) + 1} buckets",
                "give bucket_batch_sizes a size for each",
                key="bucket_batch_sizes" if self.bucket_batch_sizes else "bucket_boundaries",
            )


def group_for_training(
    scheme: BatchingScheme, lengths: Integers, order: Integers, generator: np.random.Generator
) -> tuple[list[Integers], list[Integers]]:
    """As `group`, but sorts pools of the rows and shuffles the full batches if the scheme asks."""
    if not scheme.sort_by_length or not len(order):
        return group(scheme, lengths, order)
    examples = scheme.batch_size or max(scheme.bucket_batch_sizes or [1])
    if scheme.batch_tokens:
        examples = max(1, scheme.batch_tokens // max(1, int(lengths.mean())))
    pools = np.arange(len(order)) // (_BATCHES_PER_POOL * examples)
    # The batch that stays incomplete may be dropped, so it must not always hold the longest rows.
    pools[len(order) - len(order) % examples :] += 1
    by_length = np.where(pools % 2, -lengths[order], lengths[order])  # pools meet at like lengths
    full, incomplete = group(scheme, lengths, order[np.lexsort((by_length, pools))])
    return [full[index] for index in generator.permutation(len(full))], incomplete


def group(
    scheme: BatchingScheme, lengths: Integers, order: Integers
) -> tuple[list[Integers], list[Integers]]:
    """Deals the rows in `order` into buckets.

    Returns the full batches in the order in which they filled, and what is left in each bucket.
    """
    lengths = lengths[order]
    buckets = _buckets(scheme, lengths)
    full, incomplete = [], []
    for bucket in np.unique(buckets):
        members = np.flatnonzero(buckets == bucket)
        *batches, rest = np.split(members, _batch_ends(scheme, bucket, lengths[members]))
        full += batches
        if len(rest):
            incomplete.append(order[rest])
    return [order[batch] for batch in sorted(full, key=lambda batch: batch[-1])], incomplete


def _buckets(scheme: BatchingScheme, lengths: Integers) -> Integers:
    if scheme.bucket_span:
        return lengths // scheme.bucket_span
    return np.searchsorted(scheme.bucket_boundaries or [], lengths)


def _batch_ends(scheme: BatchingScheme, bucket: int, lengths: Integers) -> Sequence[int]:
    """Where the full batches end among one bucket's examples."""
    if scheme.batch_tokens is None:
        size = scheme.batch_size or (scheme.bucket_batch_sizes or [])[bucket]
        return range(size, len(lengths) + 1, size)
    ends, start, longest = [], 0, 1
    for index, length in enumerate(lengths.tolist()):
        longest = max(longest, length)
        if index > start and longest * (index + 1 - start) > scheme.batch_tokens:
            ends.append(index)
            start, longest = index, max(length, 1)
    if longest * (len(lengths) + 1 - start) > scheme.batch_tokens:
        ends.append(len(lengths))
    return ends

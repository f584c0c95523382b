"""Section 2.4.2 of Safo et al. (2015): the subsets of the pilot, their folds and bootstraps.

A size is extrapolated mostly from the smallest subsets and the whole pilot, so most fits go there.
Every repeat uses both and one of the five sizes between, as nested subsets that share their folds
and bootstrap draws. Repeats come in pairs, whose smallest subsets do not overlap.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from trainsize.arrays import Array
from trainsize.learners.base import Split
from trainsize.methods.resampling import N_FOLDS, Splitter
from trainsize.outcomes.binary import CONDITION_1_COUNT

N_SIZES = 7
N_MIDDLE_SIZES = N_SIZES - 2
SUBSETS_PER_PAIR = 6
MIN_BOOTSTRAPS = 2  # of one subset, to give a variance
EMPTY_INDICES = np.array([], dtype=int)


@dataclass(frozen=True)
class Subsets:
    """The subsets of one size, in order: each one's pair of repeats, and its splits."""

    pairs: list[int] = field(default_factory=list)
    folds: list[Split] = field(default_factory=list)
    bootstraps: list[Split] = field(default_factory=list)


def choose_subset_sizes(n: int, min_class_count: int) -> Array:
    """Space seven sizes evenly from n/7, or from n/2 if n/7 would violate Condition 1."""
    min_size = n / N_SIZES if min_class_count / N_SIZES >= CONDITION_1_COUNT else n / 2
    return np.linspace(min_size, n, N_SIZES).round().astype(int)


def draw_subsets(
    splitter: Splitter, sizes: Array, n_repeats: int, n_bootstraps: int
) -> list[Subsets]:
    """Draw the subsets of each size. `n_repeats` and `n_bootstraps` are minimum means per size."""
    pairs_per_middle_size = math.ceil(N_SIZES * n_repeats / (SUBSETS_PER_PAIR * N_MIDDLE_SIZES))
    n_pairs = N_MIDDLE_SIZES * pairs_per_middle_size
    bootstraps_per_subset = math.ceil(N_SIZES * n_bootstraps / (SUBSETS_PER_PAIR * n_pairs))
    bootstraps_per_subset = max(bootstraps_per_subset, MIN_BOOTSTRAPS)

    by_size = [Subsets() for _ in sizes]
    for pair in range(n_pairs):
        size_indices = [0, 1 + pair % N_MIDDLE_SIZES, N_SIZES - 1]
        first = _draw_nested_subsets(splitter, sizes[size_indices], deferred=EMPTY_INDICES)
        second = _draw_nested_subsets(splitter, sizes[size_indices], deferred=first[0])
        for nested_subsets in (first, second):
            bootstraps = [
                draw_nested_bootstraps(splitter, nested_subsets)
                for _ in range(bootstraps_per_subset)
            ]
            for level, groups in enumerate(nested_subsets):
                subsets = by_size[size_indices[level]]
                subsets.pairs.append(pair)
                subsets.folds.extend(split_into_folds(splitter, groups))
                subsets.bootstraps.extend(bootstrap[level] for bootstrap in bootstraps)
    return by_size


def split_into_folds(splitter: Splitter, groups: Array) -> list[Split]:
    """Split shuffled groups into unstratified folds, since stratifying would raise the slope."""
    return [splitter.split(train, test) for train, test in _partition_groups(groups)]


def draw_nested_bootstraps(splitter: Splitter, nested_subsets: list[Array]) -> list[Split]:
    """Bootstrap each subset, reusing those draws from the next larger one that fall in it."""

    def draw() -> list[Array]:
        samples: list[Array] = []
        sample = EMPTY_INDICES
        for groups in reversed(nested_subsets):
            kept = sample[np.isin(sample, groups)][: len(groups)]
            sample = np.append(kept, splitter.rng.choice(groups, len(groups) - len(kept)))
            samples.insert(0, sample)
        return samples

    return [
        splitter.split(sample, np.setdiff1d(groups, sample))
        for sample, groups in zip(splitter.draw_until_trainable(draw), nested_subsets, strict=True)
    ]


def _draw_nested_subsets(splitter: Splitter, sizes: Array, deferred: Array) -> list[Array]:
    """Return prefixes of one permutation of the groups, in which the `deferred` come last."""

    def draw() -> list[Array]:
        nonlocal deferred
        order = splitter.rng.permutation(splitter.all_groups)
        order = order[np.argsort(np.isin(order, deferred), kind="stable")]
        deferred = EMPTY_INDICES  # deferring may be why a class is too small, so a retry does not
        n_samples = np.cumsum(splitter.group_sizes[order])
        nested_subsets = [order[: 1 + np.abs(n_samples - n).argmin()] for n in sizes]
        return nested_subsets + [
            train for groups in nested_subsets for train, _ in _partition_groups(groups)
        ]

    return splitter.draw_until_trainable(draw)[: len(sizes)]


def _partition_groups(groups: Array) -> list[tuple[Array, Array]]:
    fold_indices = np.arange(len(groups)) % N_FOLDS
    return [(groups[fold_indices != fold], groups[fold_indices == fold]) for fold in range(N_FOLDS)]

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pcdet_lite.data.sampling.frames import BalancedSampler, RankBatches, UniformSampler

sizes, seeds = st.integers(1, 40), st.integers(0, 2**32)
holdings = arrays(bool, st.tuples(st.integers(1, 12), st.integers(1, 5)))


def frames_of(sampler, epochs):
    return [draw.frame for epoch in range(epochs) for draw in sampler.draws(epoch)]


@given(holdings, sizes, seeds, st.integers(0, 1000))
def test_every_sampler_returns_exactly_the_epoch_size(holds, size, seed, epoch):
    for sampler in (UniformSampler(len(holds), size, seed), BalancedSampler(holds, size, seed)):
        draws = sampler.draws(epoch)
        assert len(draws) == size
        assert all(0 <= draw.frame < len(holds) for draw in draws)
        assert draws == sampler.draws(epoch)


@given(sizes, sizes, seeds, st.integers(1, 6))
def test_uniform_sampler_visits_frames_evenly_across_epochs(frames, size, seed, epochs):
    visits = np.bincount(frames_of(UniformSampler(frames, size, seed), epochs), minlength=frames)
    assert visits.max() - visits.min() <= 1


def test_balanced_sampler_gives_a_rare_class_as_many_draws_as_a_common_one():
    holds = np.array([[True, False]] * 9 + [[False, True]])
    assert Counter(frames_of(BalancedSampler(holds, 6, 0), 3)) == {9: 9} | dict.fromkeys(range(9), 1)


def test_balanced_sampler_skips_a_class_with_no_frames():
    holds = np.array([[True, False, False], [False, False, True]])
    assert Counter(frames_of(BalancedSampler(holds, 10, 0), 1)) == {0: 5, 1: 5}


def test_balanced_sampler_draws_evenly_from_an_unlabelled_split():
    assert Counter(frames_of(BalancedSampler(np.zeros((3, 2), bool), 6, 0), 1)) == {0: 2, 1: 2, 2: 2}


def test_no_two_draws_share_a_seed():
    draws = [draw for seed in range(3) for epoch in range(3) for draw in UniformSampler(2, 20, seed).draws(epoch)]
    assert len({draw.seed for draw in draws}) == 180


@given(sizes, st.integers(1, 5), st.integers(1, 4))
def test_ranks_get_equally_many_batches_that_cover_the_epoch(size, batch_size, world):
    sampler = UniformSampler(7, size, 0)
    ranks = [RankBatches(sampler, batch_size, rank, world, lambda: (2, 0)) for rank in range(world)]
    assert {len(list(rank)) for rank in ranks} == {len(ranks[0])}
    drawn = [draw for rank in ranks for batch in rank for draw in batch]
    assert set(drawn) == set(sampler.draws(2))
    assert len(drawn) < size + world


def test_a_resumed_epoch_skips_the_batches_that_are_done():
    whole, resumed = (RankBatches(UniformSampler(9, 9, 0), 2, 0, 1, lambda done=done: (1, done)) for done in (0, 3))
    assert list(resumed) == list(whole)[3:]

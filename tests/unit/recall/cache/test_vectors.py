import random

import numpy as np

from mnemolog.recall.cache.vectors import CachedVectors


def test_every_state_keeps_its_own_vectors_through_appends_and_compactions():
    chance, states = random.Random(2), [(CachedVectors.empty(1, 2), set())]
    for _ in range(80):
        cached = states[-1][0]
        kept = np.array([chance.random() < 0.9 for _ in cached.seqs], bool)
        added = {seq: np.array([seq, -seq], np.float32) for seq in chance.sample(range(60), 3)}
        states.append((cached.changed(kept, added, 10), {*cached.seqs[kept].tolist(), *added}))
    for cached, seqs in states:
        slots = cached.slots(np.arange(60))
        assert np.flatnonzero(slots >= 0).tolist() == sorted(seqs)
        assert cached.matrix[slots[slots >= 0]].tolist() == [[seq, -seq] for seq in sorted(seqs)]
        assert len(cached.matrix) < 90

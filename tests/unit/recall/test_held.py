import random

import numpy as np

from mnemolog.recall.held import Held


def test_every_state_keeps_its_own_vectors_through_appends_and_compactions():
    chance, states = random.Random(2), [(Held.empty(1, 2), set())]
    for _ in range(80):
        held = states[-1][0]
        kept = np.array([chance.random() < 0.9 for _ in held.seqs], bool)
        added = {seq: np.array([seq, -seq], np.float32) for seq in chance.sample(range(60), 3)}
        states.append((held.changed(kept, added, 10), {*held.seqs[kept].tolist(), *added}))
    for held, seqs in states:
        slots = held.slots(np.arange(60))
        assert np.flatnonzero(slots >= 0).tolist() == sorted(seqs)
        assert held.matrix[slots[slots >= 0]].tolist() == [[seq, -seq] for seq in sorted(seqs)]
        assert len(held.matrix) < 90

import gc
import weakref

import numpy as np
import pytest

from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.milvus.mask import _masks, mask

# The first two and last two coordinates of (1/w, 2/w, ... 1) under the key 00 01 ... 1f, by width w.
VERSION_1 = {
    6: [0.22472, 0.41161, -1.31781, 0.24285],
    100: [-0.85926, -0.44562, 0.05058, -0.36486],
    384: [0.28972, -0.64105, 0.75877, 0.27685],
}


def subject(key=bytes(range(32))):
    return Subject("0" * 32, "acme", "alice", key)


@pytest.mark.parametrize("width", VERSION_1)
def test_stored_vectors_stay_readable(width):
    [masked] = mask(subject(), np.arange(1, width + 1, dtype=np.float32)[None] / width)
    assert masked[[0, 1, -2, -1]].tolist() == pytest.approx(VERSION_1[width], abs=2e-5)


@pytest.mark.parametrize("width", [1, 2, 3, 63, 64, 65, 100, 384, 1536])
def test_it_is_orthogonal_at_any_width(width):
    identity = np.eye(width, dtype=np.float32)
    matrix = mask(subject(), identity)
    assert matrix.dtype == np.float32
    assert np.allclose(matrix @ matrix.T, np.eye(width), atol=1e-5)
    assert np.array_equal(identity, np.eye(width))


@pytest.mark.parametrize("width", [384, 385, 1000])
def test_no_coordinate_shows_through(width):
    assert np.abs(mask(subject(), np.eye(width, dtype=np.float32))).max() < 0.35


def test_two_subjects_vectors_of_one_text_are_unrelated():
    vector = np.full((1, 384), 384**-0.5, np.float32)
    forms = np.concatenate([vector, *(mask(subject(bytes([n]) * 32), vector) for n in range(20))])
    assert np.abs(forms @ forms.T - np.eye(21)).max() < 0.25


def test_the_mask_is_made_once_and_goes_with_its_subject():
    alice = subject()
    mask(alice, np.ones((1, 8), np.float32))
    made = weakref.ref(_masks[alice][8])
    mask(alice, np.ones((1, 8), np.float32))
    assert _masks[alice][8] is made()
    del alice
    gc.collect()
    assert made() is None

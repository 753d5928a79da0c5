"""The GPU's kernels beside NumPy: under the shim, and on a GPU where there is one."""

import dataclasses
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given, strategies as st

from chares.native import cuda
from chares.native.arrays import padded
from chares.native.cuda import Tiling
from chares.native.cuda.skipgram import GpuSettings, GpuSkipGram, source
from chares.native.embedding import NoiseSampler

WORDS, NEGATIVES, SEED = 60, 3, 2**63 + 5
KEEP, REACH, NOISE = range(3)


@dataclasses.dataclass
class Chunk:
    number: int
    rate: float
    tokens: np.ndarray


def mix(hashed, word):
    bits = ((hashed ^ word) + 0x9E3779B97F4A7C15) % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


def reference(table, chunk, setup):
    """Trains on a chunk, and returns its loss and its true pairs."""
    key, tiling, loss, pairs = mix(mix(setup.seed, 0), chunk.number), setup.tiling, 0, 0

    def below(purpose, place, limit):
        return (mix(key, 4 * place + purpose) >> 32) * limit >> 32

    def negative(place):
        own, other = setup.noise[slot := below(NOISE, place, WORDS)]
        return slot if mix(key, 4 * place + NOISE) % 2**32 < own else other

    luck = np.array([below(KEEP, at, 2**24) / 2**24 for at in range(len(chunk.tokens))])
    stays = (chunk.tokens >= 0) & (luck < setup.chances[chunk.tokens])
    words, lines = chunk.tokens[stays], np.cumsum(chunk.tokens < 0)[stays]
    shares = 1 / np.maximum(chunk.rate * setup.crowding, 1)
    for number, first in enumerate(range(0, len(words), tiling.batch)):
        places = np.arange(len(words))[first : first + tiling.batch]
        reaches = [1 + below(REACH, int(at), tiling.window) for at in places]
        far = np.abs(np.arange(len(words))[:, None] - places)
        is_pair = (far > 0) & (far <= reaches) & (lines[:, None] == lines[places])
        noise = [negative(number * tiling.shared + at) for at in range(tiling.shared)]
        ins, outs = words[places], WORDS + np.append(words, noise)
        repulsion = np.tile(is_pair.sum(0) * NEGATIVES / tiling.shared, (tiling.shared, 1))
        weights = np.vstack([is_pair, repulsion])
        signs = np.where(np.arange(len(outs)) < len(words), 1, -1)[:, None]
        inputs, outputs = table[ins], table[outs]
        margins = signs * (outputs @ inputs.T)
        steps = chunk.rate * signs * weights / (1 + np.exp(margins))
        np.add.at(table, ins, shares[ins, None] * (steps.T @ outputs))
        np.add.at(table, outs, shares[outs, None] * (steps @ inputs))
        loss, pairs = loss + (weights * np.logaddexp(0, -margins)).sum(), pairs + is_pair.sum()
    return loss, pairs


def example(dimension, batch=24, window=8, shared=32):
    """Five chunks, of lines with 0 to 70 words, in two slots and a half."""
    random = np.random.default_rng(dimension)
    table = np.zeros((2 * WORDS, padded(dimension)), np.float32)
    table[:, :dimension] = random.normal(size=(2 * WORDS, dimension)) / dimension**0.25 / 2
    layouts = [[70, 1, 0, 2, 17], [], [3, 31, 1, 1], [1], [9, 0, 0, 33, 5]]
    texts = [
        np.array([x for n in each for x in [-1, *random.integers(WORDS, size=n)]])
        for each in layouts
    ]
    chunks = [
        Chunk(2**40 + at, 0.02 / (1 + at), x[1:].astype(np.int32)) for at, x in enumerate(texts)
    ]
    setup = GpuSettings(
        Tiling(batch, window, shared, table.shape[1]),
        NEGATIVES,
        random.choice(np.float32([0.3, 1, 1]), WORDS),
        NoiseSampler(random.random(WORDS)).table,
        random.choice(np.float32([0, 20, 400]), 2 * WORDS),
        blocks=1,
        slot_chunks=2,
        chunk_tokens=94,
        seed=SEED,
    )
    return table, chunks, setup


def check(table, chunks, setup, gpu):
    engine, expected, first = GpuSkipGram(gpu, setup), table.astype(float), table.copy()
    engine.upload(table)

    def read(number, room):
        tokens = chunks[number - 2**40].tokens
        room[: len(tokens)] = tokens
        return tokens

    for at in range(0, len(chunks), setup.slot_chunks):
        some = chunks[at : at + setup.slot_chunks]
        engine.start(np.array([x.number for x in some]), np.array([x.rate for x in some]), read)
    engine.download(table)
    loss, pairs = np.sum([reference(expected, each, setup) for each in chunks], axis=0)
    assert engine.take_totals() == (pytest.approx(loss, rel=2e-4), pairs)
    assert engine.take_totals() == (0, 0)
    # The tensor cores round each factor to 11 bits.
    assert np.abs(table - expected).max() < 1e-3 * np.abs(expected - first).max()


@pytest.mark.parametrize("dimension", [100, 128, 300])
def test_training_matches_numpy(gpu, dimension):
    table, chunks, setup = example(dimension)
    check(table, chunks, setup, gpu)
    assert not table[:, dimension:].any()


@pytest.mark.parametrize(("dimension", "sizes"), [(1, (4, 1, 4)), (300, (12, 21, 44))], ids=str)
def test_so_it_does_at_odd_sizes_and_a_slice_of_the_rows_at_a_time(gpu, dimension, sizes):
    check(*example(dimension, *sizes), dataclasses.replace(gpu, shared_bytes=64 << 10))


def test_many_blocks_each_take_their_chunks(gpu):
    """At so low a rate, it hardly matters which block's moves another has seen."""
    table, chunks, setup = example(128)
    table[:WORDS] = 0
    chunks = [dataclasses.replace(each, rate=1e-6) for each in chunks]
    check(table, chunks, dataclasses.replace(setup, blocks=3, slot_chunks=5), gpu)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize(("chip", "shared_bytes"), [("sm_80", 166_912), ("sm_90", 232_448)])
@pytest.mark.parametrize("dimension", [100, 128, 300])
@pytest.mark.slow
def test_it_compiles_with_no_warning_and_no_spill(chip, shared_bytes, dimension, write):
    tiling = Tiling(24, 8, 32, padded(dimension)).fitted(shared_bytes)
    strict = ["-Werror", "all-warnings", "-Xptxas", "-warn-spills,-warn-lmem-usage"]
    flags = [f"-arch={chip}", "-std=c++17", "-cubin", *strict, *tiling.definitions()]
    command = ["nvcc", *flags, write(source().encode(), "kernel.cu")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


@given(st.integers(1, 64), st.integers(1, 1000), st.integers(1, 64), st.integers(1, 16_384))
def test_a_tiling_fits_or_is_refused(quads, window, shared_quads, dimension):
    tiling = Tiling(4 * quads, window, 4 * shared_quads, padded(dimension))
    if tiling.bytes > 101_376:
        with pytest.raises(cuda.GpuError, match="lower one of them"):
            tiling.fitted(101_376)
    else:
        fitted = tiling.fitted(101_376)
        assert (fitted.bytes <= 101_376, fitted.slice % 16) == (True, 0)
        assert 16 <= fitted.slice <= tiling.stride

"""Texts end to end: UTF-8, each followed by a byte that UTF-8 never uses. An empty text is null."""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from cellpulse.arrow import text_buffers, texts_from
from cellpulse.kernels import Array, jit

_END = 0xFF
END = bytes([_END])
NO_KEY = 0


def join_texts(texts: pa.Array) -> tuple[pa.Buffer, Array]:
    """The bytes, and where each text starts and the last one ends."""
    marks = (pa.scalar(mark, pa.large_binary()) for mark in (b"", END))
    data, starts = text_buffers(pc.binary_join_element_wise(texts.cast(pa.large_binary()), *marks))
    return pa.py_buffer(data), starts


def split_texts(data: bytes) -> pl.Series:
    raw = np.frombuffer(data, np.uint8)
    return texts_from(raw[raw != _END], np.diff(np.flatnonzero(raw == _END), prepend=-1) - 1)


def text_keys(data: bytes, count: int) -> Array:
    """A 64-bit hash of each of `count` texts, for comparing them without making strings. Empty is NO_KEY."""
    keys = np.zeros(count, np.uint64)
    if len(data) > count:
        _hash_texts(np.frombuffer(data, np.uint8), keys)
    return keys


@jit
def _hash_texts(data: Array, keys: Array) -> None:
    at = 0
    for text in range(len(keys)):
        key, word, filled = np.uint64(0), np.uint64(0), 0
        while data[at] != _END:
            word = word << np.uint64(8) | np.uint64(data[at])
            at += 1
            filled += 1
            if filled % 8 == 0:
                key, word = _scramble(key ^ word), np.uint64(0)
        keys[text] = _scramble(key + np.uint64(filled) ^ _scramble(word))
        at += 1


@jit
def _scramble(bits: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser, which keeps 0."""
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)

"""Recognising the same photo after it was re-encoded, resized or mirrored."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

THUMBNAIL_SIDE = 64
FREQUENCIES = 16
# Copies in ShanghaiTech A differ in up to 18 of the 256 bits; frames of a fixed beach camera in 24 or more.
MAX_DIFFERING_BITS = 18
# Mirroring turns the sign of the odd horizontal frequencies, which also moves the median a little.
_MIRRORED_BITS = np.uint64(0xAAAA_AAAA_AAAA_AAAA)
_MAX_DIFFERING_BITS_IF_MIRRORED = 32
_PROBES = 80
_WINDOW = 8  # How many of its neighbours in the sorted order a row is compared with.


def fingerprint(grey_thumbnail: np.ndarray) -> bytes:
    """256 bits: which of the thumbnail's lowest cosine frequencies are above their median."""
    low = cv2.dct(grey_thumbnail.astype(np.float32))[1 : FREQUENCIES + 1, 1 : FREQUENCIES + 1]
    return np.packbits(low > np.median(low)).tobytes()


def same_photo(one: bytes, other: bytes) -> bool:
    """Even one file's fingerprint differs by a few bits with the size that it was decoded at."""
    return (int.from_bytes(one) ^ int.from_bytes(other)).bit_count() <= MAX_DIFFERING_BITS


def copy_groups(fingerprints: Sequence[bytes]) -> list[list[int]]:
    """Return the sorted groups of indices that show one photo."""
    count = len(fingerprints)
    if count < 2:
        return []
    rows = np.frombuffer(b"".join(fingerprints), np.uint8).reshape(count, -1)
    first, second = np.concatenate(list(_close_pairs(rows)), axis=1)
    links = coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    group_of = connected_components(links, directed=False)[1]
    groups: dict[int, list[int]] = {}
    for index in np.flatnonzero(np.bincount(group_of)[group_of] > 1).tolist():
        groups.setdefault(group_of[index], []).append(index)
    return list(groups.values())


def _close_pairs(rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield (2, n) indices of close rows, without comparing all pairs.

    Sorted by three random bytes, a copy lands beside its original when those bytes are intact. That has a
    chance of 0.17 for the least alike copies, so 80 such probes almost never miss.
    """
    words = rows.view(np.uint64)
    random = np.random.default_rng(0)
    # Identical rows are paired at once, and only the first of them is probed.
    _, distinct, distinct_of = np.unique(
        rows.view(f"V{rows.shape[1]}"), return_index=True, return_inverse=True
    )
    yield np.stack([np.arange(len(rows)), distinct[distinct_of.ravel()]])
    # Only the bits that mirroring keeps are probed: four from each of two bytes.
    kept = rows[distinct] & 0x55
    columns = np.ascontiguousarray((kept[:, ::2] << 1 | kept[:, 1::2]).T)
    for _ in range(_PROBES):
        high, middle, low = columns[random.choice(len(columns), 3, replace=False)].astype(np.int64)
        # With the three bytes above the index in one number, a plain sort does the work of an argsort.
        packed = np.sort(high << 48 | middle << 40 | low << 32 | distinct)
        keys = packed >> 32
        order = packed & 0xFFFFFFFF
        for gap in range(1, _WINDOW + 1):
            alike = np.flatnonzero(keys[gap:] == keys[:-gap])
            if not len(alike):
                break
            pairs = np.stack([order[alike], order[alike + gap]])
            differences = words[pairs[0]] ^ words[pairs[1]]
            differing_bits = np.bitwise_count(differences).sum(axis=1)
            if_mirrored = np.bitwise_count(differences ^ _MIRRORED_BITS).sum(axis=1)
            yield pairs[
                :, (differing_bits <= MAX_DIFFERING_BITS) | (if_mirrored <= _MAX_DIFFERING_BITS_IF_MIRRORED)
            ]

"""Mending the first bytes of an HDF5 file that was made in memory.

When HDF5 hands out such a file, it clears the "open for writing" flag in the superblock. Before version 2.0
it forgets to update the superblock's checksum, so that nothing opens the file. h5py does not expose that
checksum, and its other way of writing to memory lays the file out differently.
"""

import struct

_CHECKSUM_AT = 44  # In a version 2 superblock with 8-byte addresses, which is what we write.
_MASK = 2**32 - 1
# The constants of Bob Jenkins's lookup3 hash, which the HDF5 format prescribes.
_SEED = 0xDEADBEEF
_MIX_ROTATIONS = (4, 6, 8, 16, 19, 4)
_FINAL_ROTATIONS = (14, 11, 25, 16, 4, 14, 24)


def with_right_checksum(file_image: bytes) -> bytes:
    checksum = struct.pack("<I", lookup3(file_image[:_CHECKSUM_AT]))
    if file_image.startswith(checksum, _CHECKSUM_AT):
        return file_image
    return file_image[:_CHECKSUM_AT] + checksum + file_image[_CHECKSUM_AT + len(checksum) :]


def lookup3(data: bytes) -> int:
    """The 32-bit hash of at least one byte. Its state is three words, whose roles rotate at each step."""
    a = b = c = _SEED + len(data)
    padded = data + bytes(-len(data) % 12)
    for number, words in enumerate(struct.iter_unpack("<3I", padded)):
        if number > 0:
            for bits in _MIX_ROTATIONS:
                a = ((a - c) & _MASK) ^ _rotated(c, bits)
                c = (c + b) & _MASK
                a, b, c = b, c, a
        a = (a + words[0]) & _MASK
        b = (b + words[1]) & _MASK
        c = (c + words[2]) & _MASK
    for bits in _FINAL_ROTATIONS:
        c = ((c ^ b) - _rotated(b, bits)) & _MASK
        a, b, c = b, c, a
    return b


def _rotated(word: int, bits: int) -> int:
    return ((word << bits) | (word >> (32 - bits))) & _MASK

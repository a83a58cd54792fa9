"""Decides whether the model may be shown a picture. Its API rejects a broken or a huge one, and
with it every later request of that chat."""

import re
import struct
import zlib
from typing import NamedTuple

from ..remote.text import MAX_PICTURE, picture_type

MAX_SIDE = 8000  # pixels
SHRINK = "Shrink it on the host, as with: convert FILE -resize '1500x1500>' small.jpg"
_JPEG_MARKER = re.compile(rb"\xff([^\x00\x01\xd0-\xd7\xff])")
_JPEG_FRAMES = b"\xc0\xc1\xc2"


class Picture(NamedTuple):
    media_type: str
    data: bytes


class Layout(NamedTuple):
    width: int
    height: int
    length: int  # in bytes


def examine(data: bytes, size: int) -> tuple[Picture | None, str]:
    """The picture that `data` starts with, if it may be shown, and words for it.

    `size` is that of the whole, which is more than `data` has if it was too large to fetch.
    """
    media_type = picture_type(data) or ""
    about = f"{media_type}, {size:,} bytes"
    if len(data) < size or size > MAX_PICTURE:
        return None, f"{about}, too large to show. {SHRINK}"
    try:
        width, height, length = _LAYOUTS[media_type](data)
    except (ValueError, IndexError, struct.error):
        width = height = length = 0
    if not (width and height and length <= size):
        return None, f"{about}, cut short or damaged, so it is not shown"
    if max(width, height) > MAX_SIDE:
        return None, f"{about}, too large to show at {width}x{height} pixels. {SHRINK}"
    rest = f"; the last {size - length:,} are no part of it, and are not shown"
    return Picture(media_type, data[:length]), about + (rest if length < size else "")


def _png(data: bytes) -> Layout:
    at, kinds = 8, [b""]
    while kinds[-1] != b"IEND":
        length, kind = struct.unpack_from(">I4s", data, at)
        end = at + 8 + length
        if (zlib.crc32(data[at + 4 : end]),) != struct.unpack_from(">I", data, end):
            raise ValueError
        at = end + 4
        kinds.append(kind)
    if kinds[1] != b"IHDR" or b"IDAT" not in kinds:
        raise ValueError
    width, height = struct.unpack_from(">II", data, 16)
    return Layout(width, height, at)


def _jpeg(data: bytes) -> Layout:
    """Segments are stepped over whole, since a thumbnail in one has an end of its own."""
    at, width, height = 2, 0, 0
    while marker := _JPEG_MARKER.search(data, at):
        if marker[1] == b"\xd9":
            return Layout(width, height, marker.end())
        if marker[1] in _JPEG_FRAMES:
            height, width = struct.unpack_from(">HH", data, marker.end() + 3)
        at = marker.end() + struct.unpack_from(">H", data, marker.end())[0]
    raise ValueError


def _gif(data: bytes) -> Layout:
    def palette(flags: int) -> int:
        return 6 << (flags & 7) if flags & 0x80 else 0

    width, height, flags = struct.unpack_from("<HHB", data, 6)
    at = 13 + palette(flags)
    while (block := chr(data[at])) != ";":
        if block not in ",!":  # a frame, or an extension
            raise ValueError
        at += 11 + palette(data[at + 9]) if block == "," else 2
        while data[at]:
            at += 1 + data[at]
        at += 1
    return Layout(width, height, at + 1)


def _webp(data: bytes) -> Layout:
    length = 8 + int.from_bytes(data[4:8], "little")
    match data[12:16]:
        case b"VP8 ":
            width, height = (side & 0x3FFF for side in struct.unpack_from("<HH", data, 26))
        case b"VP8L":
            (bits,) = struct.unpack_from("<I", data, 21)
            width, height = (1 + (bits >> shift & 0x3FFF) for shift in (0, 14))
        case b"VP8X":
            width, height = (1 + int.from_bytes(data[at : at + 3], "little") for at in (24, 27))
        case _:
            raise ValueError
    return Layout(width, height, length)


_LAYOUTS = {"image/png": _png, "image/jpeg": _jpeg, "image/gif": _gif, "image/webp": _webp}

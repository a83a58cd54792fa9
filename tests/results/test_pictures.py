"""Only a whole picture that the model's API takes is shown."""

import random

import pytest

from ssh_mcp_server.results.pictures import examine
from support.pictures import SAMPLES, png

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("name", SAMPLES)
def test_a_whole_picture_is_shown_and_no_part_of_one(name):
    data, media_type = SAMPLES[name], f"image/{name.split()[0]}"
    assert examine(data, len(data)) == ((media_type, data), f"{media_type}, {len(data)} bytes")
    for length in range(12, len(data)):
        picture, words = examine(data[:length], length)
        assert not picture and "cut short" in words
    picture, words = examine(data + b"done\n", len(data) + 5)
    assert picture.data == data and "the last 5 are no part of it" in words


def test_a_thumbnail_does_not_end_a_jpeg():
    small = SAMPLES["jpeg"]
    data = small[:2] + b"\xff\xe1" + (len(small) + 2).to_bytes(2) + small + small[2:]
    assert examine(data, len(data))[0].data == data
    assert not examine(data[:-9], len(data) - 9)[0]


def test_too_many_pixels_or_bytes():
    wide_gif = SAMPLES["gif"][:6] + (8001).to_bytes(2, "little") + SAMPLES["gif"][8:]
    for data in (png(8001, 1), png(1, 8001), png(900, 900), wide_gif):
        picture, words = examine(data, len(data))
        assert not picture and "too large" in words and "convert FILE -resize" in words
    widest = png(8000, 1)
    assert examine(widest, len(widest))[0]


def test_damage_raises_nothing():
    chance = random.Random(1)
    for data in map(bytearray, [*SAMPLES.values()] * 300):
        for _ in range(3):
            data[chance.randrange(12, len(data))] = chance.choice([0, 255, chance.randrange(256)])
        picture, words = examine(bytes(data), len(data))
        assert picture or "damaged" in words or "too large" in words

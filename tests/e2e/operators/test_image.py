"""ImageDecoder on files that are written out here, and on damaged ones."""

import struct
import zlib

import numpy as np
import pytest
from onnx.backend.test.case.node import _image_decoder_data as samples

from harness.oracle import check_node, check_refused

K, W, R, B = [0, 0, 0], [255, 255, 255], [255, 0, 0], [0, 0, 255]
PALETTE = bytes([0, 0, 255, 0, 255, 0, 0, 0])  # Red and blue.


def bmp(width, height, bits, compression, table, pixels):
    header = struct.pack("<IiiHHI20x", 40, width, height, 1, bits, compression)
    return b"BM" + struct.pack("<8xI", 54 + len(table)) + header + table + pixels


def png(width, height, bits, colour, rows):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBB3x", width, height, bits, colour)
    chunks = [header, b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


FILES = {
    "text bitmap": (b"P1 # 9\n2 2\n01\n1 0", [[W, K], [K, W]]),
    "text grey": (b"P2 2 1 5 5 1", [[W, [51] * 3]]),
    "packed bitmap": (b"P4 2 2\n\x40\x80", [[W, K], [K, W]]),
    "deep colour": (b"P6 1 1 65535\n\xff\xff\0\0\0\0", [[R]]),
    "one bit": (bmp(2, 2, 1, 0, PALETTE, b"\x40\0\0\0\xc0\0\0\0"), [[B, B], [R, B]]),
    "top down": (bmp(1, -2, 16, 0, b"", b"\0\x7c\0\0\x1f\0\0\0"), [[R], [B]]),
    "bit fields": (bmp(1, 1, 32, 3, struct.pack("<3I", 1, 2, 4), b"\1\0\0\0"), [[R]]),
    "runs": (bmp(3, 2, 4, 2, PALETTE, b"\3\x01\0\0\0\3\x11\0\0\1"), [[B, B, R], [R, B, R]]),
    "grey and alpha": (png(2, 1, 16, 4, b"\0\xff\xff\0\0\0\0\xff\xff"), [[W, K]]),
}


def as_input(file):
    return [np.frombuffer(file, np.uint8)]


@pytest.mark.parametrize("name", FILES)
def test_pixels(name):
    file, pixels = FILES[name]
    check_node("ImageDecoder", as_input(file), oracle=[np.uint8(pixels)])


@pytest.mark.parametrize("kind", ["bmp", "jpeg", "jpeg2k", "png", "pnm", "tiff", "webp"])
def test_a_file_that_is_cut_short_is_refused(kind):
    file = getattr(samples, f"image_decoder_decode_{kind}_rgb").data
    for length in [12, len(file) * 2 // 3]:
        check_refused("ImageDecoder", [file[:length]], saying="cannot decode")


@pytest.mark.parametrize(
    ("file", "saying"),
    [
        (b"", "known format"),
        (b"GIF89a", "known format"),
        (png(900_000, 900_000, 8, 2, b""), "the limit is"),
        (bmp(-1, 1, 24, 0, b"", b""), "-1 pixels wide"),
    ],
)
def test_bad_files_are_refused(file, saying):
    check_refused("ImageDecoder", as_input(file), saying=saying)

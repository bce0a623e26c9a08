"""The little that the stages must know of an executable's file, on a machine without the compiler.

The formats are those of runtime/format/ExecutableFile.cpp, Manifest.proto and runtime/cuda/Image.h.
"""

import struct
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Any

from bench.gpu.tensors import Spec

HEADER = struct.Struct("<8sIIQQ")
CHECKSUMMED_FROM = 16
FILE_MARK, LINE_MARK = "//file ", "//|"


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """A number of Protobuf's wire format, and where it ends."""
    end = next(index for index in range(at, len(data)) if data[index] < 0x80) + 1
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(data[at:end])), end


def _varints(data: bytes) -> tuple[int, ...]:
    numbers, at = [], 0
    while at < len(data):
        number, at = _varint(data, at)
        numbers.append(number)
    return tuple(numbers)


def _fields(message: bytes) -> dict[int, list[Any]]:
    """By field number. The messages that are read here have only integers and bytes."""
    fields, at = defaultdict[int, list[Any]](list), 0
    while at < len(message):
        tag, at = _varint(message, at)
        number, at = _varint(message, at)
        has_bytes = tag & 7 == 2
        fields[tag >> 3].append(message[at : at + number] if has_bytes else number)
        at += number if has_bytes else 0
    return fields


class ExecutableFile:
    def __init__(self, path: Path) -> None:
        data = path.read_bytes()
        self._magic, self._format, _, manifest_bytes, code_bytes = HEADER.unpack_from(data)
        self._manifest = data[HEADER.size :][:manifest_bytes]
        self._code = data[HEADER.size + manifest_bytes :][:code_bytes]

    def inputs(self) -> list[Spec]:
        """The arguments that are neither weights nor constants."""
        arguments, name, dtype, layout, stored_shape, constant = 2, 1, 2, 3, 4, 6
        specs = []
        for tensor in map(_fields, _fields(self._manifest)[arguments]):
            if stored_shape not in tensor and constant not in tensor:
                shape = b"".join(_fields(tensor[layout][0])[1])
                sizes = _varints(b"".join(_fields(shape)[1]))
                specs.append(Spec(tensor[name][0].decode(), tensor[dtype][0].decode(), sizes))
        return specs

    def _annotated_texts(self) -> list[str]:
        """Of each image: the portable one, and perhaps the one for sm_90a."""
        texts, rest = [], self._code
        while rest:
            text, _, rest = rest[8 + int.from_bytes(rest[:8], "little") :].partition(b"\0")
            texts.append(text.decode())
        return texts

    def sources(self) -> list[dict[str, str]]:
        """The files of each image."""
        images = []
        for text in self._annotated_texts():
            parts = (part.split("\n") for part in text.split("\n" + FILE_MARK)[1:])
            images.append(
                {
                    name: "".join(line.removeprefix(LINE_MARK) + "\n" for line in lines)
                    for name, *lines in parts
                }
            )
        return images

    def write_with_code(self, path: Path, images: list[tuple[bytes, str]]) -> None:
        """Completes an executable that `--source-only` made, given each cubin and its PTX."""
        code = b"\0".join(
            len(cubin).to_bytes(8, "little") + cubin + (ptx + sources).encode()
            for (cubin, ptx), sources in zip(images, self._annotated_texts(), strict=True)
        )
        start, sizes = (self._magic, self._format), (len(self._manifest), len(code))
        body = self._manifest + code
        checksum = zlib.crc32(HEADER.pack(*start, 0, *sizes)[CHECKSUMMED_FROM:] + body)
        path.write_bytes(HEADER.pack(*start, checksum, *sizes) + body)

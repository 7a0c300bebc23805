"""The numbers that an `arith.constant` holds."""

import re
import struct
from math import prod

from ascend_matrix_plugin.host.mlir.reader import Op

_FLOAT_CODES = {"f16": "<e", "f32": "<f", "f64": "<d"}


def numbers(constant: Op) -> list[int | float]:
    """In row-major order. A scalar gives one, and so does a tile whose elements are all the same."""
    element, value = constant.type.element, constant.attributes["value"]
    if isinstance(value, int):
        return [int(value)]
    literal = value.rpartition(" : ")[0].removeprefix("dense<")
    if not literal.startswith('"'):
        return [_number(word, element) for word in re.findall(r"[\w.+-]+", literal)]
    # A long tile is written as its bytes, and one of i1 as its bits.
    packed, width = int.from_bytes(bytes.fromhex(literal[3:-2]), "little"), _width(element)
    return [_from_bits(packed >> n * width & (1 << width) - 1, element) for n in range(prod(constant.type.sizes))]


def _width(element: str) -> int:
    return 64 if element == "index" else int(element.lstrip("bfi"))


def _number(word: str, element: str) -> int | float:
    if word.startswith("0x"):
        return _from_bits(int(word, 16), element)
    if element.startswith("i"):
        return int({"true": "1", "false": "0"}.get(word, word))
    # The digits are only as many as it takes to tell the number from its neighbours in that type.
    bits = int.from_bytes(struct.pack(_FLOAT_CODES.get(element, "<f"), float(word)), "little")
    return _from_bits(bits + 0x8000 >> 16 if element == "bf16" else bits, element)


def _from_bits(bits: int, element: str) -> int | float:
    if element == "bf16":
        return _from_bits(bits << 16, "f32")
    raw = bits.to_bytes(max(_width(element) // 8, 1), "little")
    if element.startswith("i"):
        return int.from_bytes(raw, "little", signed=True)
    return float(struct.unpack(_FLOAT_CODES[element], raw)[0])

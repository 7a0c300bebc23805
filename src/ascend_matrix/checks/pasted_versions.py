"""The versions in a text that someone pasted: `pip list`, `pip freeze`, `collect_env`, a log or a few sentences."""

import re
from collections.abc import Iterator
from enum import IntEnum

from ascend_matrix.plan.declared import public_version

# Every pattern here is for text in lower case.
_WHEEL = r"\d{1,2}\.\d{1,3}(?:\.\d{1,3})?(?:[.-]?rc\d{1,3})?(?:[.-]?post\d{1,3})?(?:[.-]?dev\d{1,14})?"
_CANN = r"\d{1,2}\.\d(?:\.?(?:rc|t)\d{1,3}|\.\d{1,2})?(?:\.\d{1,2})?(?:[.-]?(?:alpha|beta)\.?\d{1,3})?"
# By the names of `Pins`, with upstream triton beside them. Two may share a version: "torch/torch_npu 2.5".
_COMPONENTS = {
    "triton_ascend": (r"triton[-_ ]ascend", _WHEEL),
    "torch_npu": (r"torch[-_ ]?npu", _WHEEL),
    "torch": (r"torch(?:(?:[/,&\uff0c] ?| and )torch[-_]npu)?", _WHEEL),
    "triton": (r"triton", _WHEEL),
    "cann": (r"(?:cann(?:[-_ ]toolkit)?|ascend-toolkit)", _CANN),
    "python": (r"python", r"3\.\d{1,2}"),
}
# Between a name and its version: padding and punctuation, the next line of a record, a wheel's address, a dash.
_BETWEEN = r"""(?:(?:[ \t|:=,*`"'\uff1a]|\n?version|\u7248\u672c){1,120}v?| @ \S{0,300}?[a-z]-|[-/]?)"""
_MENTIONS = {name: re.compile(f"{word}{_BETWEEN}({version})") for name, (word, version) in _COMPONENTS.items()}
# These look at what stands before the name, in its line.
_LOOK_BACK = 500
_ANOTHER_PACKAGE = re.compile(r"[a-z0-9](?<!ascend)[-_]\Z|[a-z0-9]\Z")
_START_OF_AN_ENTRY = re.compile(r"[ \t|*`-]*(?:\[(?:pip3?|conda|uv)\] |name: |package_name=ascend-)?")
# These name what was asked for or removed, which need not be what is installed.
_NOT_INSTALLED = (
    *("require", "depends on", "collecting ", "downloading ", "using cached ", "uninstall", "found existing "),
    *("no matching distribution", "no version of ", "pip install ", "pip3 install "),
)


class _Trust(IntEnum):
    PATH = 1
    SENTENCE = 2
    LISTING = 3


def versions_in(text: str) -> dict[str, list[str]]:
    """For each component that the text names, its most trustworthy versions. More than one is ambiguous."""
    text, found = text.lower(), {}
    for name in _COMPONENTS:
        if mentions := dict.fromkeys(_mentions(name, text)):
            most = max(trust for trust, _ in mentions)
            found[name] = list(dict.fromkeys(public_version(name, one) for trust, one in mentions if trust is most))
    return found


def _mentions(name: str, text: str) -> Iterator[tuple[_Trust, str]]:
    for found in _MENTIONS[name].finditer(text):
        before = text[max(0, found.start() - _LOOK_BACK) : found.start()].rpartition("\n")[2].removesuffix("py")
        if _ANOTHER_PACKAGE.search(before[-10:]):
            continue
        if before.endswith("/") and not before.endswith("torch/"):
            yield _Trust.PATH, found[1]
        elif _START_OF_AN_ENTRY.fullmatch(before) or before.endswith('"') or "successfully installed" in before:
            yield _Trust.LISTING, found[1]
        elif not any(words in before for words in _NOT_INSTALLED):
            yield _Trust.SENTENCE, found[1]

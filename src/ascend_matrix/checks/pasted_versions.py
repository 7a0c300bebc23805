"""The versions in a text that someone pasted: `pip list`, `pip freeze`, `collect_env`, a log or a few sentences."""

import re
from collections.abc import Iterator

from ascend_matrix.plan.declared import public_version

# By the names of `Pins`, with upstream triton beside them.
_NAMES = {
    "triton_ascend": r"triton[-_ ]ascend",
    "torch_npu": r"(?:py)?torch[-_ ]?npu",
    "torch": r"(?:py)?torch",
    "triton": r"triton",
    "cann": r"(?:ascend[-_]cann[-_]toolkit|cann(?:[-_ ]toolkit)?)",
    "python": r"python",
}
_WHEEL = r"\d{1,2}\.\d{1,3}(?:\.\d{1,3})?(?:[.-]?rc\d{1,3})?(?:[.-]?post\d{1,3})?(?:[.-]?dev\d{1,14})?"
_CANN = r"\d{1,2}\.\d(?:\.?(?:rc|t)\d{1,3}|\.\d{1,2})(?:\.\d{1,2})?(?:[.-]?(?:alpha|beta)\.?\d{1,3})?"
_VERSION = dict.fromkeys(_NAMES, _WHEEL) | {"cann": _CANN, "python": r"3\.\d{1,2}"}
_BETWEEN = r"""(?:[ \t|:=,*`"']|\uff1a|version|\u7248\u672c){1,120}v?"""
# From the most to the least trustworthy. A component takes its versions from the first form that gives any.
_FORMS = (
    # A line of a listing, of collect_env or of a table, and pip's last word.
    (
        rf"^[ \t|*`-]{{0,20}}(?:\[(?:pip3?|conda|uv)\] )?{{name}}{_BETWEEN}({{version}})",
        r"^{name} @ \S{0,300}?[a-z]-({version})",
        r"^Name: {name}\nVersion: ({version})",
        r'"name": ?"{name}", ?"version": ?"({version})',
        r"^package_name={name}\nversion=({version})",
        r"Successfully installed .{0,20000}?(?<= ){name}-({version})",
    ),
    # In a sentence, where two may share a version: "torch/torch_npu 2.5.1".
    (
        rf"(?<![\w/.-]){{name}}(?:(?:[/,&\uff0c] ?| and )torch[-_]npu)?{_BETWEEN}({{version}})",
        r"torch/{name} ({version})",
    ),
    # In a path.
    (r"/{name}-?({version})[\d.]{0,4}/",),
)
_TOOLKIT_FOLDER = re.compile(rf"/ascend-toolkit/({_CANN})/", re.IGNORECASE)
# These lines name what was asked for or removed, which need not be what is installed.
_NOT_INSTALLED = re.compile(
    r"\brequire[sd]?\b|\brequirement\b|\bdepends on\b|Collecting |Downloading |Using cached |Uninstalling |uninstalled "
    r"|Found existing |No matching distribution|no version of |pip3? install ",
    re.IGNORECASE,
)


def versions_in(text: str) -> dict[str, list[str]]:
    """For each component that the text names, its versions in their normal spelling. More than one is ambiguous."""
    lines = (line for line in text.splitlines() if re.search("torch|triton|cann|python|ascend|version", line, re.I))
    relevant = "\n".join(line for line in lines if not _NOT_INSTALLED.search(line))
    found = {name: list(dict.fromkeys(_of(name, relevant))) for name in _NAMES}
    return {name: versions for name, versions in found.items() if versions}


def _of(name: str, text: str) -> Iterator[str]:
    for forms in _FORMS:
        patterns = (form.replace("{name}", _NAMES[name]).replace("{version}", _VERSION[name]) for form in forms)
        if found := [one for pattern in patterns for one in re.findall(pattern, text, re.IGNORECASE | re.MULTILINE)]:
            yield from (public_version(name, version) for version in found)
            return
    if name == "cann":
        yield from (public_version(name, version) for version in _TOOLKIT_FOLDER.findall(text))

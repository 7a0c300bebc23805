"""Find the CANN installs of this machine, and activate one with nothing of another leaking in."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ascend_matrix.errors import LabError, UsageError
from ascend_matrix.plan.cann import CannVersion

# Where roots lie below a prefix, or below a folder of prefixes: the layout from 8.5.0 on, and the one before it.
_ROOTS = ("*", "ascend-toolkit/*", "*/cann*", "*/ascend-toolkit/*")
_INSTALL_INFO = ("*-linux/ascend_toolkit_install.info", "*-linux/ascend_all_cann_install.info")
_COMPILER_SCRIPT = "share/info/ascendnpu-ir/bin/set_env.sh"
_PACKAGE_FOLDERS = {"ascend-toolkit", "nnae", "nnal", "nnrt"}
_VARIABLES = re.compile(r"ASCEND_(HOME_PATH|TOOLKIT_\w*HOME|AICPU_PATH|OPP_PATH)|TOOLCHAIN_HOME|ATB_\w+")
# The scripts see our arguments unless these are cleared, and their last status means nothing.
_SOURCE_AND_PRINT = 'scripts=("$@"); set --; for script in "${scripts[@]}"; do source "$script" >&2; done; env -0'
_SCRIPT_SECONDS = 60


@dataclass(frozen=True, slots=True)
class CannInstall:
    version: CannVersion
    root: Path

    @property
    def scripts(self) -> tuple[Path, ...]:
        """What to source, in order. Before 8.5.0 all versions of a prefix share one script."""
        own, compiler = self.root / "set_env.sh", self.root / _COMPILER_SCRIPT
        first = own if own.is_file() else self.root.parent / "set_env.sh"
        return (first, compiler) if compiler.is_file() else (first,)


@dataclass(frozen=True, slots=True)
class ActiveCann:
    version: CannVersion
    root: Path
    # The whole environment of a process that uses this CANN.
    environ: dict[str, str]


def find_installs(prefixes: Sequence[Path] = ()) -> tuple[CannInstall, ...]:
    """The installs under `prefixes`, oldest first. With none named: the usual two, and the CANN that is sourced."""
    for prefix in prefixes:
        if not prefix.is_dir():
            raise UsageError(f"The CANN prefix {prefix} is not a folder. Name one like /usr/local/Ascend.")
    usual = [Path("/usr/local/Ascend"), Path.home() / "Ascend"]
    sourced = os.environ.get("ASCEND_HOME_PATH")
    if sourced:
        usual.append(Path(sourced))
    versions = {root: _version_in(root) for prefix in prefixes or usual for root in _roots_under(prefix)}
    installs = [CannInstall(version, root) for root, version in versions.items() if version]
    return tuple(sorted(installs, key=lambda install: install.version))


def without_cann(environ: Mapping[str, str]) -> dict[str, str]:
    """`environ` less CANN's variables and every path into a CANN install. The driver's paths stay."""
    clean = {}
    for name, value in environ.items():
        kept = [entry for entry in value.split(os.pathsep) if not _inside_cann(entry)]
        if name.startswith("ASCEND_MATRIX_"):
            clean[name] = value
        elif kept and not _VARIABLES.fullmatch(name):
            clean[name] = os.pathsep.join(kept)
    return clean


def activate(install: CannInstall) -> ActiveCann:
    """Source the install's scripts in a clean environment, and verify which CANN that gave."""
    script = install.scripts[0]
    if not script.is_file():
        raise LabError(f"CANN {install.version} in {install.root} has no set_env.sh. Install it again.")
    active = active_in(_sourced(install.scripts))
    if active is None:
        raise LabError(f"{script} does not set ASCEND_HOME_PATH. Install CANN {install.version} again.")
    if active.version != install.version:
        raise LabError(
            f"CANN {install.version} was asked for, but {script} activates CANN {active.version} ({active.root}). "
            f"Before 8.5.0 that script follows the link `latest`: install CANN {install.version} under a prefix "
            "of its own, and name it with --cann-prefix."
        )
    return active


def active_in(environ: Mapping[str, str]) -> ActiveCann | None:
    """The CANN that `environ` has sourced, judged as triton-ascend does: by ASCEND_HOME_PATH."""
    home = environ.get("ASCEND_HOME_PATH")
    if not home:
        return None
    version = _version_in(Path(home))
    if version is None:
        raise LabError(
            f"ASCEND_HOME_PATH is {home}, which has no {_INSTALL_INFO[0]} with a CANN version. "
            "A CANN tree stops working when it is moved: install it again, and source its set_env.sh."
        )
    return ActiveCann(version, Path(home).resolve(), dict(environ))


def _roots_under(prefix: Path) -> list[Path]:
    folders = [prefix, *(folder for pattern in _ROOTS for folder in prefix.glob(pattern))]
    # In the old layout `latest` is a folder of links, so the file's real place names the root.
    return sorted(info.resolve().parents[1] for info in map(_install_info, folders) if info)


def _install_info(root: Path) -> Path | None:
    # Path.glob raises in a folder that belongs to another user.
    if not os.access(root, os.R_OK | os.X_OK):
        return None
    return next((info for pattern in _INSTALL_INFO for info in sorted(root.glob(pattern))), None)


def _version_in(root: Path) -> CannVersion | None:
    info = _install_info(root)
    try:
        text = info.read_text(encoding="utf-8-sig", errors="replace") if info else ""
        found = re.search(r"^\s*version\s*=(.*)$", text, re.MULTILINE | re.IGNORECASE)
        return CannVersion.parse(found[1]) if found else None
    except (OSError, ValueError):
        return None


def _inside_cann(entry: str) -> bool:
    path = Path(entry)
    if not path.is_absolute():
        return False
    return not _PACKAGE_FOLDERS.isdisjoint(path.parts) or any(map(_install_info, (path, *path.parents)))


def _sourced(scripts: Sequence[Path]) -> dict[str, str]:
    start = without_cann(os.environ)
    # Bash would run this file first, and images use it to source their own CANN.
    start.pop("BASH_ENV", None)
    try:
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-c", _SOURCE_AND_PRINT, "bash", *scripts],
            env=start,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SCRIPT_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise LabError(f"{scripts[0]} did not end within {_SCRIPT_SECONDS} s. Source it by hand to see why.") from error
    if not done.stdout:
        raise LabError(f"{scripts[0]} ended the shell: {done.stderr.decode(errors='replace').strip()}")
    pairs = (os.fsdecode(entry).partition("=") for entry in done.stdout.split(b"\0") if entry)
    return {name: value for name, _, value in pairs if name not in ("_", "SHLVL")}

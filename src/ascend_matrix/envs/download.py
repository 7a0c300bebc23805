"""Fill a folder with what a machine without internet needs. uv resolves for that machine, and pip fetches."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.utils import parse_wheel_filename

from ascend_matrix.envs import own_needs, requirements, shared_installs
from ascend_matrix.envs.lock import LockState, lock_state, own_pins, target_options
from ascend_matrix.envs.own_wheel import NAME, own_wheel
from ascend_matrix.envs.scratch import scratch_folder
from ascend_matrix.envs.uv import uv, uv_or_vendor
from ascend_matrix.files import parse_toml, read_toml, replace_file
from ascend_matrix.index import VENDOR_INDEX
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.plan.suite import Suite

# uv has no variable for --no-index, so the folder carries its own settings.
SETTINGS_FILE = "uv.toml"
_SETTINGS = 'no-index = true\nfind-links = ["."]\npython-downloads = "never"\n'
_COMPILE = ("compile", "--format=pylock.toml")
_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", VENDOR_INDEX)

# One entry of a pylock.toml.
_Package = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Wheelhouse:
    """Its methods raise InstallError. A file that is already there, with the right hash, is not fetched again."""

    folder: Path
    architecture: str
    say: Callable[[str], None]

    def add_runner(self, python: str, extras: Sequence[str]) -> None:
        wheel = own_wheel(self.folder)
        replace_file(self.folder / SETTINGS_FILE, _SETTINGS)
        self._fetch(self._resolved(python, [f"{NAME}[{','.join(extras)}] @ {wheel.as_uri()}"]), python)

    def add_stack(self, stack: Stack, suite: Suite) -> None:
        python, entries = stack.pins.python, (*suite.install, *suite.extra)
        target = target_options(python, self.architecture)
        lock = stack.lock if lock_state(stack, suite) is LockState.CURRENT else None
        options = [*target, *(["--constraints", lock.as_uri()] if lock else [])]
        packages = _packages(requirements.resolve(stack, suite, *_COMPILE, *options))
        present = {package["name"]: package["version"] for package in packages if "version" in package}
        sources = requirements.source_options(entries, suite.project)
        ours = own_needs.resolve(present, own_pins(stack), target, sources)
        added = [f"{name}=={version}" for name, version in ours.items()]
        added += map(str, own_needs.unfit([own_needs.LLVMLITE], present))
        packages += self._resolved(python, [*sources, *added], options=["--no-deps"])
        # The stack is resolved without upstream triton, which releases from 3.2.1 on are then laid over.
        alone = self._resolved(python, requirements.pinned(stack)[:1])
        packages += [package for package in alone if package["name"] == "triton"]
        for release in {shared_installs.LOWERING_RELEASE, shared_installs.compiler_of(stack)} - {None}:
            packages += self._resolved(python, [f"ascendnpu-ir=={release}"], options=["--no-deps"])
        for needs in _build_needs(requirements.to_install(entries, suite.project), suite.project):
            packages += self._resolved(python, needs)
        self._fetch(packages, python)

    def _resolved(self, python: str, needs: Sequence[str], options: Sequence[str] = ()) -> list[_Package]:
        with scratch_folder() as folder:
            listed = folder / "requirements.in"
            listed.write_text("\n".join(needs), encoding="utf-8")
            target = target_options(python, self.architecture)
            return _packages(uv_or_vendor("pip", *_COMPILE, *target, *options, listed))

    def _fetch(self, packages: Sequence[_Package], python: str) -> None:
        # pip takes one release of a package at a time, and a stack has two of the compiler.
        rounds: list[dict[str, str]] = []
        for package in packages:
            if address := self._address(package):
                free = next((one for one in rounds if one.get(package["name"], address) == address), None)
                if free is None:
                    rounds.append(free := {})
                free[package["name"]] = address
        for one in rounds:
            _pip_download(list(one.values()), python, self.folder)

    def _address(self, package: _Package) -> str | None:
        name = package["name"]
        if "vcs" in package or "url" in package.get("archive", ()):
            self.say(f"{name} is required by its address, which no folder can stand in for. Require it by version.")
        elif "sdist" in package and not package.get("wheels"):
            self.say(f"{name} has no wheel for {self.architecture}. Add what its build needs, with --with.")
        file = next(iter(package.get("wheels", ())), package.get("sdist"))
        if file is None:
            return None
        digest = file.get("hashes", {}).get("sha256")
        address = file.get("url") or Path(file["path"]).absolute().as_uri()
        return f"{address}#sha256={digest}" if digest else address


def _packages(pylock: str) -> list[_Package]:
    return list(parse_toml(pylock).get("packages", ()))


def _build_needs(entries: Sequence[str], project: Path) -> Iterator[list[str]]:
    """What builds each of the suite's own projects, on the other machine."""
    for folder in requirements.local_paths(entries, project):
        if folder.is_dir():
            settings = read_toml(folder / "pyproject.toml") if (folder / "pyproject.toml").exists() else {}
            # Backends ask for the last two only once an editable build has begun.
            yield [*settings.get("build-system", {}).get("requires", ["setuptools"]), "editables", "wheel"]


def _pip_download(addresses: Sequence[str], python: str, folder: Path) -> None:
    names = [address.partition("#")[0].rpartition("/")[2].replace("%2B", "+") for address in addresses]
    platforms = {tag.platform for name in names if name.endswith(".whl") for tag in parse_wheel_filename(name)[3]}
    target = [f"--python-version={python}", *(f"--platform={platform}" for platform in sorted(platforms))]
    # pip asks these indexes nothing. It takes their passwords, which uv leaves out of the addresses.
    indexes = " ".join(os.environ.get(name, "") for name in (*_INDEX_VARIABLES, "PIP_EXTRA_INDEX_URL")).strip()
    options = ["--quiet", "--no-input", "--no-deps", "--no-cache-dir", f"--dest={folder}", *target]
    uv("tool", "run", "--quiet", "pip", "download", *options, *addresses, env={"PIP_EXTRA_INDEX_URL": indexes or None})

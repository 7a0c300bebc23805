"""Whose files are in `triton/`. Upstream triton and its forks install into the same folder, and the last one wins."""

import base64
import hashlib
from pathlib import Path

from ascend_matrix.checks.environment import Environment
from ascend_matrix.checks.remedies import Installer
from ascend_matrix.results.record.records import Check, Severity
from ascend_matrix_plugin.shared import releases

_EXAMPLES = 3
FLAGTREE = "flagtree"


def check_flagtree(version: str) -> Check:
    message = (
        f"{f'FlagTree {version}'.strip()} installs itself as `triton`, in the place of triton-ascend. "
        "ascend-matrix has not measured it, and what it knows of triton-ascend may not hold for it."
    )
    return Check(name="flagtree", severity=Severity.WARNING, message=message)


def check_files(environment: Environment) -> Check:
    version = environment.distributions["triton-ascend"]
    folder = environment.folder_of("triton-ascend")
    own = _in_triton(environment, "triton-ascend")
    if not own:
        message = f"triton-ascend {version} has no record of its files, as in a source install, so none was verified."
        return Check(name="files", severity=Severity.WARNING, message=message)
    others = {name: _in_triton(environment, name) for name in environment.distributions if name != "triton-ascend"}
    rivals = {name: files for name, files in others.items() if files}
    missing = [path for path in own if not (folder / path).is_file()]
    changed = [path for path in own if path not in missing and not _matches(folder / path, own[path])]
    # Triton loads every backend that it finds, and these need a native library that is no longer there.
    strays = [
        path
        for files in rivals.values()
        for path in files
        if path.startswith("triton/backends/") and path not in own and (folder / path).exists()
    ]
    named = " and ".join(f"{name} {environment.distributions[name]}" for name in rivals)
    if changed:
        culprit = f"{named} installs into the same folder, and overwrote them" if rivals else "something edited them"
        cause = f"Files of triton-ascend {version} are not its own ({_some(changed)}): {culprit}."
    elif missing:
        cause = (
            f"Files of triton-ascend {version} are missing ({_some(missing)}). "
            "Uninstalling upstream triton does that, because the two share a folder."
        )
    elif strays and not releases.of(version).over_upstream_triton:
        cause = (
            f"{named} shares the folder triton/ with triton-ascend {version}, which cannot load the backends that it "
            f"left there ({_some(strays)}). The default build of torch pulls in upstream triton."
        )
    else:
        message = f"All {len(own)} files of triton-ascend {version} match its RECORD."
        return Check(name="files", severity=Severity.OK, message=message)
    installer = Installer.of(environment)
    remedy = (installer.uninstall(*rivals, "triton-ascend"), *installer.install_triton_ascend(version))
    return Check(name="files", severity=Severity.BROKEN, message=cause, remedy=remedy)


def _in_triton(environment: Environment, distribution: str) -> dict[str, str]:
    return {
        path: digest for path, digest in environment.wheel_files(distribution).items() if path.startswith("triton/")
    }


def _matches(file: Path, recorded: str) -> bool:
    algorithm, _, expected = recorded.partition("=")
    digest = hashlib.new(algorithm, file.read_bytes()).digest()
    return base64.urlsafe_b64encode(digest).decode().rstrip("=") == expected.rstrip("=")


def _some(paths: list[str]) -> str:
    more = f" and {len(paths) - _EXAMPLES} more" if len(paths) > _EXAMPLES else ""
    return ", ".join(paths[:_EXAMPLES]) + more

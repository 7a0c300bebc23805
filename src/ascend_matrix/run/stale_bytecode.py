"""Python trusts bytecode whose source has the same size and modification time, which a copy or a quick edit keeps."""

import contextlib
import os
from pathlib import Path

from ascend_matrix.envs import bytecode
from ascend_matrix.envs.requirements import local_path
from ascend_matrix.plan.suite import Suite


def drop_stale_bytecode(suite: Suite) -> None:
    """Judge the suite's and the project's by the time of the source's last change, which nothing can set back."""
    installed = (local_path(entry, suite.project) for entry in (*suite.install, *suite.extra))
    for root in {suite.root, suite.project, *filter(None, installed)}:
        mirror = bytecode.prefix() / root.relative_to(root.anchor)
        for folder, subfolders, names in os.walk(mirror):
            subfolders[:] = [name for name in subfolders if name != "site-packages"]
            for name in names:
                compiled, source = (
                    Path(folder, name),
                    root / os.path.relpath(folder, mirror) / f"{name.split('.')[0]}.py",
                )
                with contextlib.suppress(FileNotFoundError):
                    if source.stat().st_ctime_ns >= compiled.stat().st_mtime_ns:
                        compiled.unlink()

"""The nox sessions. Listing them needs nox and the standard library alone; running one calls `ascend-matrix`."""

import contextlib
import importlib.util
import shutil
import sys
from pathlib import Path

import nox

from ascend_matrix.cli import CHECKOUT_VERBS, VERBS, VIA_NOX
from ascend_matrix.errors import UsageError
from ascend_matrix.files import PACKAGE, bundled, digest_of, read_toml
from ascend_matrix.index import own_index
from ascend_matrix.plan.tables import normal_keys, stack_tables
from ascend_matrix.platforms import refuse_windows

_NO_SESSION = ("stack", "init", "download", "tools", "schema")
_NEED_EXTRAS = ("selftest", "lint", "bench")
_CHECKOUT = PACKAGE.parents[1]


def register(noxfile: str) -> None:
    """Add the sessions for the matrix.toml beside `noxfile`."""
    folder = Path(noxfile).resolve().parent
    in_checkout = folder == _CHECKOUT
    for verb, summary in VERBS.items():
        if verb not in _NO_SESSION and (in_checkout or verb not in CHECKOUT_VERBS):
            _add(verb, [verb], summary, in_checkout)
    for stack in _stack_ids(folder):
        _add(f"stack({stack})", ["stack", stack], VERBS["stack"], in_checkout)


def _stack_ids(folder: Path) -> list[str]:
    config = folder / "matrix.toml"
    # The runner explains a mistake in the file far better, so the other sessions must still start.
    with contextlib.suppress(UsageError, ValueError, TypeError, LookupError, AttributeError):
        return list(stack_tables(normal_keys(read_toml(config if config.exists() else bundled() / config.name))))
    return []


def _add(name: str, words: list[str], summary: str, in_checkout: bool) -> None:
    def call(session: nox.Session) -> None:
        with_extras = words[0] in _NEED_EXTRAS or any(word.startswith("--ray") for word in session.posargs)
        try:
            refuse_windows()
            python = _runner(session, with_extras) if in_checkout else sys.executable
        except UsageError as error:
            session.error(error)
        # After Ctrl-C the runner needs a moment to write its reports.
        session.run(python, "-m", "ascend_matrix", *words, *session.posargs, env={VIA_NOX: "1"}, interrupt_timeout=120)

    call.__doc__ = summary
    nox.session(name=name, venv_backend="none", default=name == "matrix")(call)


def _runner(session: nox.Session, with_extras: bool) -> str:
    """One environment for all sessions, installed again only when pyproject.toml changes."""
    # Imported here, so that Windows gets as far as its message.
    import fcntl

    folder = _CHECKOUT / ".nox" / ("dev" if with_extras else "runner")
    python = folder / "bin" / "python"
    stamp = folder / f"installed-{digest_of((_CHECKOUT / 'pyproject.toml').read_bytes(), str(_CHECKOUT))}"
    folder.parent.mkdir(exist_ok=True)
    with Path(f"{folder}.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (stamp.exists() and python.exists()):
            session.log(f"Installing ascend-matrix into {folder.relative_to(_CHECKOUT)}")
            shutil.rmtree(folder, ignore_errors=True)
            if importlib.util.find_spec("uv"):
                uv = [sys.executable, "-m", "uv"]
                session.run(*uv, "venv", "--quiet", "--no-project", "--python", sys.executable, str(folder), log=False)
            else:
                uv = [str(python), "-m", "uv"]
                session.run(sys.executable, "-m", "venv", str(folder), log=False)
                session.run(str(python), "-m", "pip", "install", "--quiet", "uv", log=False)
            options = ["--quiet", "--compile-bytecode", "--python", str(python)]
            project = f"{_CHECKOUT.as_uri()}{'[dev,ray]' if with_extras else ''}"
            session.run(*uv, "pip", "install", *options, "-e", project, env=own_index(), log=False)
            stamp.touch()
    return str(python)

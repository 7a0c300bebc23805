"""The checks of an environment take seconds. Without CANN they depend on it alone, so a clean result is kept."""

from pathlib import Path

from pydantic import TypeAdapter

from ascend_matrix.checks.all_checks import check_installed, is_broken
from ascend_matrix.checks.environment import Environment
from ascend_matrix.files import PACKAGE, digest_of, replace_file
from ascend_matrix.lab.cann import ActiveCann
from ascend_matrix.results.records import Check
from ascend_matrix.run.exposure import exposed_folder

_CHECKS = TypeAdapter(tuple[Check, ...])


def checked(environment: Environment, cann: ActiveCann | None, derived: Path | None) -> tuple[Check, ...]:
    if cann or derived is None:
        return check_installed(environment, cann)
    plugin = exposed_folder() / "ascend_matrix_plugin"
    sources = [*sorted(PACKAGE.glob("checks/*.py")), *sorted(plugin.glob("releases/*.py")), plugin / "probe.py"]
    kept = derived / f"checks-{digest_of([path.read_bytes() for path in sources])}.json"
    if kept.exists():
        return _CHECKS.validate_json(kept.read_bytes())
    checks = check_installed(environment, None)
    if not is_broken(checks):
        replace_file(kept, _CHECKS.dump_json(checks))
    return checks

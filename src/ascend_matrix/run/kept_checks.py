"""The checks of an environment take seconds. Without CANN they depend on it alone, so a clean result is kept."""

from pathlib import Path

from pydantic import TypeAdapter

from ascend_matrix import checks as all_checks_package
from ascend_matrix.checks.all_checks import check_installed, is_broken
from ascend_matrix.checks.environment import Environment
from ascend_matrix.files import replace_file
from ascend_matrix.lab.cann import ActiveCann
from ascend_matrix.results.records import Check
from ascend_matrix_plugin import probe, releases
from ascend_matrix_plugin.host.cache import source_digest

_CHECKS = TypeAdapter(tuple[Check, ...])


def checked(environment: Environment, cann: ActiveCann | None, derived: Path | None) -> tuple[Check, ...]:
    if cann or derived is None:
        return check_installed(environment, cann)
    kept = derived / f"checks-{source_digest(all_checks_package, releases, probe)[:12]}.json"
    if kept.exists():
        return _CHECKS.validate_json(kept.read_bytes())
    checks = check_installed(environment, None)
    if not is_broken(checks):
        replace_file(kept, _CHECKS.dump_json(checks))
    return checks

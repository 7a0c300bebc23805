"""Runs that can be recorded, and recordings that do not change when the shipped one gains a stack."""

from dataclasses import replace
from itertools import product

from ascend_matrix.checks.recording import current_inputs, with_run
from ascend_matrix.files import bundled
from ascend_matrix.plan.config import load_config
from ascend_matrix.results.record.records import Provenance
from ascend_matrix.results.record.shipped import SUITE, Recording, load_recording
from selftests.support.records import case, cell, run

CONFIG = load_config(bundled() / "matrix.toml")
STACKS = {stack.id: stack for stack in CONFIG.stacks}
DEFAULT = [stack.id for stack in CONFIG.stacks if stack.default]
VARIANTS = [variant.name for variant in CONFIG.default_variants]
LATER = "ta3.2.2-torch2.7.1-cann9.1.0"
COMMIT = "0123456789abcdef0123456789abcdef01234567"
EMPTY = Recording(origins={}, cells=())


def default_recording():
    """The shipped results of the default stacks."""
    shipped = load_recording()
    origins = {name: shipped.origins[name] for name in DEFAULT}
    return Recording(origins=origins, cells=tuple(one for one in shipped.cells if one.stack in origins))


def passes(count):
    return [case(f"test_a.py::test_{number}") for number in range(count)]


def run_of(stacks, tests, variants=VARIANTS, version=None, **provenance):
    """With a `version`, a wheel of it took the place of each stack's own."""
    record = {"suite": "bundled", "suite_revision": current_inputs()[DEFAULT[0]][SUITE], "locked": not version}
    if version:
        record |= {"wheel": f"triton_ascend-{version}-cp311-cp311-linux_x86_64.whl", "wheel_sha256": "5" * 64}
    cells = []
    for name, variant in product(stacks, (one for one in CONFIG.default_variants if one.name in variants)):
        pins = replace(STACKS[name].pins, triton_ascend=version or STACKS[name].pins.triton_ascend)
        origin = Provenance(**record | provenance, variables=variant.variables(pins.triton_ascend))
        facts = {"variant": variant.name, "default_variant": variant.is_default_of(pins.triton_ascend)}
        cells.append(cell(*tests, stack=name, pins=pins, provenance=origin, **facts))
    return run(*cells, started="2026-01-02T03:04:05+00:00")


def build_run(tests, variants=("baseline",), version="3.2.2+git0123456", **provenance):
    return run_of([LATER], tests, variants, version, **provenance)


def with_build(tests, **options):
    """Three tests pass in each default stack."""
    return with_run(with_run(EMPTY, run_of(DEFAULT, passes(3))), build_run(tests, **options), COMMIT)

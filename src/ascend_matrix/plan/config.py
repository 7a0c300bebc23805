"""Read matrix.toml."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ascend_matrix.errors import UsageError
from ascend_matrix.files import bundled
from ascend_matrix.plan.document import MatrixFile, StackTable, VariantTable
from ascend_matrix.plan.names import file_name, pick
from ascend_matrix.plan.pins import Pins
from ascend_matrix.plan.policy import Policy
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.plan.tables import stack_tables
from ascend_matrix.plan.toml_tables import load_tables
from ascend_matrix.plan.variants import BUILT_IN, Variant


@dataclass(frozen=True, kw_only=True)
class Config:
    path: Path
    stacks: tuple[Stack, ...]
    # Every variant that can be asked for, and those that run unasked.
    variants: tuple[Variant, ...]
    default_variants: tuple[Variant, ...]
    chips: tuple[str, ...]
    policy: Policy
    suite: Path | None
    install: tuple[str, ...]
    overrides: tuple[str, ...]
    stand_in_modules: tuple[str, ...]
    images: dict[str, str]
    vendor_index: str | None = field(repr=False)

    def chosen(self, ids: Sequence[str], everything: bool) -> tuple[Stack, ...]:
        """The stacks that are named, else the default ones or all."""
        known = {stack.id: stack for stack in self.stacks}
        named = {pick(name, known, f"stack of {self.path}").id for name in ids}
        return tuple(stack for stack in self.stacks if (stack.id in named if named else everything or stack.default))


def find_config(path: Path | None) -> Path:
    """The file named, else the working folder's, else the bundled one."""
    here = Path("matrix.toml")
    return (path or (here if here.exists() else bundled() / here)).absolute()


def load_config(path: Path | None = None) -> Config:
    path = find_config(path)
    document = load_tables(path, MatrixFile)
    try:
        return _config(path, document)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def _config(path: Path, document: MatrixFile) -> Config:
    tables = document.model_dump(mode="json", by_alias=True, exclude_unset=True, include={"stacks", "axes"})
    stacks = tuple(_stack(name, StackTable.model_validate(table), path) for name, table in stack_tables(tables).items())
    if not stacks:
        raise UsageError(
            'it defines no stack. Add a [stacks."ID"] table with python, triton-ascend, torch, torch-npu, cann.'
        )
    variants = {variant.name: variant for variant in BUILT_IN}
    variants |= {name: _variant(name, table) for name, table in document.variants.items()}
    chosen = {pick(name, variants, "variant in suite.variants").name for name in document.suite.variants or variants}
    suite = document.suite
    return Config(
        path=path,
        stacks=stacks,
        variants=tuple(variants.values()),
        default_variants=tuple(variant for variant in variants.values() if variant.name in chosen),
        chips=document.chip,
        policy=Policy(**dict(document.policy)),
        suite=path.parent / _expanded(suite.path) if suite.path else None,
        install=tuple(map(_expanded, suite.install)),
        overrides=suite.overrides,
        stand_in_modules=suite.stand_in_modules,
        images=document.images,
        vendor_index=document.vendor_index and _expanded(document.vendor_index),
    )


def _expanded(path: str) -> str:
    # Path.expanduser would raise for an unknown user, and drop the "./" that tells a folder from a requirement.
    return os.path.expanduser(path)  # noqa: PTH111


def _stack(name: str, table: StackTable, config: Path) -> Stack:
    pins = Pins(**table.model_dump(include={"python", "triton_ascend", "torch", "torch_npu", "cann"}))
    stack = Stack(id=name, pins=pins, default=table.default, chips=table.chip, ascendnpu_ir=table.ascendnpu_ir)
    if table.triton_ascend.endswith(".whl"):
        stack = stack.with_triton_ascend(config.parent / _expanded(table.triton_ascend))
    return replace(stack, lock=config.parent / "constraints" / f"{file_name(name)}.txt")


def _variant(name: str, table: VariantTable) -> Variant:
    built_in = {variant.name: variant for variant in BUILT_IN}
    if name in built_in and table.model_fields_set:
        raise UsageError(f'variants.{name} is built in. Give yours another name, with extends = "{name}".')
    both = sorted(set(table.env) & set(table.unset))
    if both:
        raise UsageError(f"variants.{name} both sets and unsets {both[0]}. Keep one.")
    base = built_in.get(name) or pick(table.extends, built_in, f"built-in variant in variants.{name}.extends")
    return replace(base, name=name, env={**dict.fromkeys(table.unset), **table.env}, launch=table.launch)

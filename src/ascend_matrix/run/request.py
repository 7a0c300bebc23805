"""Everything that one run is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ascend_matrix.errors import UsageError
from ascend_matrix.files import replace_file
from ascend_matrix.index import variables_without_secrets, without_secrets
from ascend_matrix.plan.cells import PlannedCell, plan_cells, shard_of
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.plan.suite import Suite
from ascend_matrix.plan.variants import Variant
from ascend_matrix_plugin.shared.evidence import Evidence


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    config: Path
    stacks: tuple[Stack, ...]
    variants: tuple[Variant, ...]
    # Variables that any variant of the configuration sets, which every other variant must clear.
    variant_variables: tuple[str, ...] = ()
    suite: Suite
    expectations: Path | None = None
    # None: a new folder under results/.
    out: Path | None = None
    # `auto`, or one of the levels that can be asked for.
    evidence: str = "auto"
    executor: str = "auto"
    full: bool = False
    # At most this many cases of each test function.
    sample: int | None = None
    strict: bool = False
    # The stacks include the newest release on the user's indexes, which no configuration lists.
    newest: bool = False
    verbose: bool = False
    pytest_args: tuple[str, ...] = ()
    run_skipped: bool = False
    timeout: float = 300
    deadline: float = 4 * 3600
    retries: int = 0
    cpus: int = 1
    shard: tuple[int, int] | None = None
    cann_prefixes: tuple[Path, ...] = ()
    lock_dir: Path | None = None
    resume: bool = False
    # For --failed: the names of the cells to run, each with its test ids, or None for all of them.
    only: dict[str, tuple[str, ...] | None] | None = None

    @property
    def planned(self) -> tuple[PlannedCell, ...]:
        """The cells of the whole run, other shards' included."""
        cells = plan_cells(self.stacks, self.variants)
        return cells if self.only is None else tuple(cell for cell in cells if cell.name in self.only)

    @property
    def cells(self) -> tuple[PlannedCell, ...]:
        return shard_of(self.planned, *self.shard) if self.shard else self.planned

    @property
    def on_cpu(self) -> bool:
        """Chips are to be left alone, even where there are some."""
        return self.evidence != "auto" and Evidence(self.evidence).on_cpu

    @property
    def filtered(self) -> bool:
        return bool(self.pytest_args or self.sample) or self.only is not None or self.suite.path != self.suite.root

    def narrowed(self, cells: Sequence[PlannedCell]) -> "RunRequest":
        """The request of these cells alone, which are of one stack and chip."""
        stack, chip = cells[0].stack, cells[0].chip
        return replace(
            self,
            stacks=(replace(stack, chips=(chip,) if chip else ()),),
            variants=tuple(cell.variant for cell in cells),
            shard=None,
            newest=self.newest and stack.lock is None,
        )

    def is_candidate(self, stack: Stack) -> bool:
        """Another triton-ascend has taken the place of the stack's own."""
        return not (stack.lock or stack.existing or self.newest)

    def only_for(self, cell: PlannedCell) -> tuple[str, ...] | None:
        return None if self.only is None else self.only[cell.name]


REQUEST_FILE = Path("logs", "request.json")
_REQUEST = TypeAdapter(RunRequest)


def dump_request(request: RunRequest) -> bytes:
    return _REQUEST.dump_json(request, indent=1)


def store_request(request: RunRequest, out: Path) -> None:
    """For --resume and --failed. Results get published, so this copy has no secrets."""
    public = replace(
        request,
        variants=tuple(replace(one, env=variables_without_secrets(one.env)) for one in request.variants),
        suite=replace(
            request.suite,
            install=tuple(map(without_secrets, request.suite.install)),
            extra=tuple(map(without_secrets, request.suite.extra)),
        ),
        pytest_args=tuple(map(without_secrets, request.pytest_args)),
    )
    replace_file(out / REQUEST_FILE, dump_request(public))


def stored_request(out: Path) -> RunRequest:
    try:
        return _REQUEST.validate_json((out / REQUEST_FILE).read_bytes())
    except (OSError, ValidationError):
        raise UsageError(f"{out} holds no run that can be continued. Name its results folder with --out.") from None

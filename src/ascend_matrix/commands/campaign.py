"""What `qualify` and `bisect` share: several runs in one results folder, which `--resume` continues."""

import argparse
import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ascend_matrix.commands import options
from ascend_matrix.commands.matrix import add_ray_option, executor_for
from ascend_matrix.errors import UsageError
from ascend_matrix.files import replace_file
from ascend_matrix.index import without_secrets
from ascend_matrix.results.record.folders import load_source
from ascend_matrix.results.record.records import Run
from ascend_matrix.run.matrix import Interrupted, run_matrix
from ascend_matrix.run.output import LATEST, claimed
from ascend_matrix.run.request import RunRequest
from ascend_matrix.terminal import say

# These say how to run, on this machine and this time.
_NOT_KEPT = ("run", "resume", "out", "ray", "cpus", "verbose")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run_options(parser)
    options.add_verbose_option(parser)
    add_ray_option(parser)
    parser.add_argument(
        "--resume",
        action="store_true",
        help="continue the one in --out, or the latest; options that are left out are taken from it",
    )


def _kept_options(folder: Path, verb: str) -> Path:
    return folder / "logs" / f"{verb}.json"


def continued(args: argparse.Namespace) -> argparse.Namespace:
    if not args.resume:
        return args
    folder = args.out or LATEST
    try:
        text = _kept_options(folder, args.verb).read_bytes()
        kept = json.loads(text, object_hook=lambda table: Path(table["path"]) if "path" in table else table)
        kept |= {"pytest_args": tuple(kept["pytest_args"]), "shard": kept["shard"] and tuple(kept["shard"])}
    except (OSError, ValueError, TypeError, KeyError):
        raise UsageError(f"{folder} holds no `{args.verb}` to continue. Name its results folder with --out.") from None
    given = {name: value for name, value in vars(args).items() if value not in (None, [], ()) and value is not False}
    return argparse.Namespace(**vars(args) | kept | given | {"out": folder})


@dataclass(frozen=True)
class Campaign:
    args: argparse.Namespace
    out: Path

    def run(self, request: RunRequest, folder: str) -> Run:
        """Run a request in a folder of its own, or continue it there."""
        # The folder may be left from an earlier campaign, whose logs were moved aside with this mark.
        begun = self.out / "logs" / f"{Path(folder).name}.begun"
        request = replace(request, out=self.out / folder, resume=begun.exists())
        begun.touch()
        with executor_for(request, self.args.ray, self.args.cpus) as (sized, execute):
            run_matrix(sized, execute)
        return load_source(self.out / folder, None)


@contextlib.contextmanager
def campaign(args: argparse.Namespace) -> Iterator[Campaign]:
    with claimed(args.out, args.resume) as out:
        # Results get published, so this copy has no secrets.
        kept = {
            name: [without_secrets(one) if isinstance(one, str) else one for one in value]
            if isinstance(value, list | tuple)
            else value
            for name, value in vars(args).items()
            if name not in _NOT_KEPT
        }
        replace_file(
            _kept_options(out, args.verb), json.dumps(kept, default=lambda path: {"path": str(path.absolute())})
        )
        try:
            yield Campaign(args, out)
        except Interrupted:
            say(f"`ascend-matrix {args.verb} --resume --out {out}` continues from here.")
            raise

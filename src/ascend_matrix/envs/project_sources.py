"""What a project says about where packages come from. Its folders count; its indexes do not, as the user chose none."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from ascend_matrix.errors import UsageError
from ascend_matrix.files import read_toml
from ascend_matrix.index import without_secrets
from ascend_matrix.plan.tables import as_list

_INDEX_OPTION = re.compile(r"(?:-i|-f|--(?:extra-)?index-url|--find-links)[\s=]*['\"]?(.*?)['\"]?(?:\s+#.*)?")
_OTHER_FILE = re.compile(r"(?P<option>-r|-c|--requirement|--constraint)[\s=]*(?P<path>.+?)(?:\s+#.*)?")


def lines_of(listing: Path) -> list[str]:
    try:
        text = listing.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise UsageError(f"Cannot read {listing}: {error}. It must be a file of UTF-8 text.") from error
    return [line.strip() for line in text.replace("\\\n", " ").splitlines()]


def _included(line: str, listing: Path) -> Path | None:
    found = _OTHER_FILE.fullmatch(line)
    if found and "://" in found["path"]:
        raise UsageError(f"{listing} includes {without_secrets(found['path'])}. Save that file beside it.")
    return found and (listing.parent / found["path"].strip("'\"")).resolve()


def listings(first: Path) -> list[Path]:
    """A requirements file, and all that it includes."""
    found = [first]
    for listing in found:
        found += {other for line in lines_of(listing) if (other := _included(line, listing))} - set(found)
    return found


def _remote_index(line: str) -> str | None:
    found = _INDEX_OPTION.fullmatch(line)
    is_a_folder = line.startswith(("-f", "--find-links")) and not re.search("https?://", line)
    return found[1] if found and not is_a_folder else None


def _folder_option(line: str, listing: Path) -> str:
    """The line as it holds from any place, if it names a folder of wheels. Else it is empty."""
    option = _INDEX_OPTION.fullmatch(line)
    if not option or _remote_index(line) is not None:
        return ""
    return f"--find-links {option[1] if '://' in option[1] else (listing.parent / option[1]).as_uri()}"


def source_options(first: Path) -> Iterator[str]:
    """The lines of a requirements file that name folders of wheels, or forbid indexes."""
    for listing in listings(first):
        for line in lines_of(listing):
            if line.startswith("--no-index"):
                yield line
            elif option := _folder_option(line, listing):
                yield option


def copy_without_indexes(first: Path, folder: Path) -> Path:
    """Copy a requirements file and those that it includes into a new `folder`, less the lines that choose an index."""
    folder.mkdir()
    copies = {listing: folder / f"{number}.txt" for number, listing in enumerate(listings(first))}

    def copied(line: str, listing: Path) -> str:
        if other := _included(line, listing):
            return f"-{line.lstrip('-')[0]} {copies[other].as_uri()}"
        return _folder_option(line, listing) if _INDEX_OPTION.fullmatch(line) else line

    for listing, copy in copies.items():
        copy.write_text("\n".join(copied(line, listing) for line in lines_of(listing)), encoding="utf-8")
    return copies[first]


def _pyproject(folder: Path) -> dict[str, Any]:
    return read_toml(folder / "pyproject.toml") if (folder / "pyproject.toml").is_file() else {}


def _table(document: Any, *keys: str) -> Mapping[str, Any]:
    """A table of the wrong shape is uv's to complain about."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def local_sources(project: Path) -> dict[str, Path]:
    """The packages that `project` takes from this disk. Left to the index, each would be a stranger's of that name."""
    sources: dict[str, Path] = {}
    folders = [project]
    for folder in folders:
        root = next(
            (one for one in (folder, *folder.parents) if _table(_pyproject(one), "tool", "uv", "workspace")), None
        )
        for owner in filter(None, (folder, root)):
            for name, path in _sources_in(owner, root):
                if name not in sources and path.exists():
                    sources[name] = path.resolve()
                    folders += [path.resolve()] * path.is_dir()
    return sources


def _sources_in(folder: Path, root: Path | None) -> Iterator[tuple[str, Path]]:
    for name, written in _table(_pyproject(folder), "tool", "uv", "sources").items():
        for source in map(_table, as_list(written)):
            if "path" in source:
                yield canonicalize_name(name), folder / str(source["path"])
            elif root and source.get("workspace") and (member := _members(root).get(canonicalize_name(name))):
                yield canonicalize_name(name), member


def _members(root: Path) -> dict[str, Path]:
    patterns = as_list(_table(_pyproject(root), "tool", "uv", "workspace").get("members", []))
    folders = [root, *(folder for pattern in patterns if str(pattern).strip("./") for folder in root.glob(pattern))]
    return {canonicalize_name(str(_table(_pyproject(folder), "project").get("name"))): folder for folder in folders}


def indexes_named(path: Path) -> Iterator[str]:
    """The addresses of the indexes that a project's folder or a requirements file names."""
    if path.suffix == ".txt":
        yield from filter(None, (_remote_index(line) for listing in listings(path) for line in lines_of(listing)))
    elif path.is_dir():
        with contextlib.suppress(UsageError):
            own = path / "uv.toml"
            settings = read_toml(own) if own.exists() else _table(_pyproject(path), "tool", "uv")
            for table in (settings, _table(settings, "pip")):
                for key in ("index", "index-url", "extra-index-url", "find-links"):
                    yield from (str(_table(entry).get("url", entry)) for entry in as_list(table.get(key, [])))

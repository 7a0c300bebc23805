"""A combination against the vendor's documents and the known incompatibilities."""

from collections.abc import Iterable, Sequence

from ascend_matrix.plan import declared
from ascend_matrix.plan.declared import LABELS, Declaration
from ascend_matrix.plan.pins import Pins
from ascend_matrix.results.record.records import Check, Severity
from ascend_matrix_plugin.shared import releases

# Each component is judged by its own documents, on these points.
_POINTS = ("cann", "torch", "python")


def check_declared(pins: Pins) -> tuple[Check, ...]:
    return (_declared(pins), *known_incompatibilities(pins))


def _declared(pins: Pins) -> Check:
    sentences, sources, backed = [], [], []
    for component in ("triton_ascend", "torch_npu"):
        version = getattr(pins, component)
        if version:
            rows = [row for row in declared.vendor_rows(component) if row.names(component, version)]
            agreeing = [row for row in rows if set(row.differences(pins)).isdisjoint(_POINTS)]
            others = [row for row in rows if row not in agreeing]
            if not agreeing:
                listed = [row for row in declared.compatible_rows(component) if row.names(component, version)]
                agreeing = [row for row in listed if set(row.differences(pins)).isdisjoint(_POINTS)]
            sentences.append(_sentence(f"{LABELS[component]} {version}", agreeing, others, pins))
            sources += [row.source for row in (*rows, *agreeing)]
            backed.append(bool(agreeing))
    used = used_downstream(pins)
    if not backed:
        sentences.append("There is neither a triton-ascend nor a torch_npu to look up in the vendor's documents.")
    elif not all(backed) and used:
        sentences.append(f"{used.document.value} pins this combination, which is no promise of the vendor.")
        sources.append(used.source)
    return Check(
        name="declared",
        severity=Severity.OK if backed and all(backed) else Severity.WARNING,
        message=" ".join(sentences),
        sources=tuple(dict.fromkeys(sources)),
    )


def _sentence(subject: str, agreeing: Sequence[Declaration], others: Sequence[Declaration], pins: Pins) -> str:
    if agreeing and others:
        return f"{subject} is declared for {_quoted(agreeing, pins)}; other documents say {_quoted(others, pins)}."
    if agreeing:
        return f"{subject} is declared for {_quoted(agreeing, pins)}."
    if others:
        return f"{subject} is not declared for this combination, but for {_quoted(others, pins)}."
    return f"{subject} is in none of the vendor's documents that we know."


def _quoted(rows: Iterable[Declaration], pins: Pins) -> str:
    quotes: dict[declared.VendorSource, list[str]] = {}
    for row in rows:
        points = [
            name for name in _POINTS if name in row.versions and (name != "python" or name in row.differences(pins))
        ]
        stated = " + ".join(f"{LABELS[name]} {'/'.join(row.versions[name])}" for name in points)
        quotes.setdefault(row.document, []).append(stated)
    return " and ".join(f"{' or '.join(stated)} ({document.value})" for document, stated in quotes.items())


def used_downstream(pins: Pins) -> Declaration | None:
    rows = (row for row in declared.declarations() if row.document in declared.DOWNSTREAM and not row.differences(pins))
    # A requirements file names no CANN, so it speaks only for the one that its wheels are made for.
    rows = (row for row in rows if pins.cann and ("cann" in row.versions or declared.fits_cann(pins)))
    return next((row for row in rows if row.names("triton_ascend", pins.triton_ascend)), None)


def known_incompatibilities(pins: Pins) -> list[Check]:
    return [
        Check(
            name="known-incompatibility" if known.reported else "suspected-incompatibility",
            severity=Severity.INCOMPATIBLE if known.reported else Severity.WARNING,
            message=f"{LABELS[known.component]} {getattr(pins, known.component)} "
            f"{'is reported to fail' if known.reported else 'probably fails'} "
            f"{'on' if known.other == 'cann' else 'with'} {LABELS[known.other]} {getattr(pins, known.other)}: "
            f"{known.effect}.",
            sources=known.sources,
        )
        for known in declared.INCOMPATIBILITIES
        if known.applies_to(pins)
    ]


def cautions(pins: Pins) -> list[str]:
    """What users of this triton-ascend meet on a chip, whatever the other components are."""
    race = (
        "processes that start together on an empty Triton cache write its precompiled header with no lock, and g++ "
        "then crashes at random. Launch one kernel in one process first, or give each its own TRITON_CACHE_DIR."
    )
    return [race] if releases.of(pins.triton_ascend).races_on_header else []

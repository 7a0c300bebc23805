import importlib
import sys

NAMES = ("executor", "races", "release", "reports", "startup", "time_to_table")


def main(names: list[str]) -> int:
    if unknown := [name for name in names if name not in NAMES]:
        print(f"There is no benchmark {unknown[0]!r}. Choose from: {', '.join(NAMES)}.", file=sys.stderr)
        return 2
    missed = False
    for name in names or NAMES:
        for ratio in importlib.import_module(f"benchmarks.{name}").measure():
            bounds = (("at most", ratio.at_most), ("at least", ratio.at_least))
            target = ", ".join(f"{word} {bound:,g}" for word, bound in bounds if bound is not None) or "no target"
            verdict = "met   " if ratio.met else "MISSED"
            print(f"{verdict} {ratio.name}: {ratio.value:,.2f} ({target}) {ratio.detail}", flush=True)
            missed |= not ratio.met
    return int(missed)


raise SystemExit(main(sys.argv[1:]))

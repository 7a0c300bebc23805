"""The words around the recorded table, in the language of each README. The Chinese is model-translated."""
# ruff: noqa: RUF001

from collections.abc import Mapping
from dataclasses import dataclass

from ascend_matrix.results.advise.advice import Use


@dataclass(frozen=True, kw_only=True)
class TableWords:
    verdict: str
    # The headings that follow the versions.
    columns: tuple[str, str, str, str]
    verdicts: Mapping[Use, str]
    best: str
    passed: str
    # Under "Leave off", for a stack that ran no flag.
    untried: str
    # Beside the version of a wheel that is not the vendor's.
    built: str
    # The notes, and what joins them.
    no_compiler: str
    not_usable: str
    only_variants: str
    out_of_date: str
    joint: str
    origin: str
    # It follows `origin`, and ends that sentence first.
    legend: str
    built_legend: str


ENGLISH = TableWords(
    verdict="Verdict",
    columns=("Tests passed", "Silent faults", "Leave off", "Note"),
    verdicts={use: use.value for use in Use},
    best="**best**: {verdict}",
    passed="{passed} of {tests}",
    untried="not tried",
    built="{version}, built from source at `{commit}`",
    no_compiler="No public Ascend compiler, so less was checked",
    not_usable="{reason}",
    only_variants="Run only under {variants}",
    out_of_date="Out of date: it ran suite `{suite}` on {date}",
    joint=". ",
    origin="Recorded on {date} with `{evidence}` evidence, for the {chip}",
    legend=". Silent faults are known causes of a wrong result with no error. A flag to leave off adds more.",
    built_legend=" A build from source may predate its release, and is not the vendor's wheel, which was not measured.",
)
CHINESE = TableWords(
    verdict="结论",
    columns=("通过的测试", "静默缺陷", "应关闭", "备注"),
    verdicts={Use.USE: "可用", Use.WITH_CARE: "谨慎使用", Use.NOT_MEASURED: "未测量", Use.AVOID: "避免使用"},
    best="**最佳**：{verdict}",
    passed="{passed} / {tests}",
    untried="未尝试",
    built="{version}，由源码提交 `{commit}` 构建",
    no_compiler="没有公开的昇腾编译器，因此检查得较少",
    # A reason is recorded in English alone.
    not_usable="原因（英文）：{reason}",
    only_variants="仅运行了 {variants}",
    out_of_date="已过期：运行的是测试套件 `{suite}`，日期为 {date}",
    joint="。",
    origin="记录于 {date}，证据级别为 `{evidence}`，目标芯片为 {chip}",
    legend="。静默缺陷指已知会导致结果错误却不报错的问题。打开“应关闭”一列中的开关会带来更多此类缺陷。",
    built_legend="源码构建所用的提交可能早于正式发布，它并非厂商发布的 wheel；后者未经测量。",
)
READMES = {"README.md": ENGLISH, "README.zh-CN.md": CHINESE}

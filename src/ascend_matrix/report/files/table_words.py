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
    no_compiler: str
    not_usable: str
    origin: str
    # It follows `origin`, and ends that sentence first.
    legend: str


ENGLISH = TableWords(
    verdict="Verdict",
    columns=("Tests passed", "Silent faults", "Leave off", "Note"),
    verdicts={use: use.value for use in Use},
    best="**best**: {verdict}",
    passed="{passed} of {tests}",
    no_compiler="No public Ascend compiler, so less was checked",
    not_usable="{reason}",
    origin="Recorded on {date} with `{evidence}` evidence, for the {chip}",
    legend=". Silent faults are known causes of a wrong result with no error. A flag to leave off adds more.",
)
CHINESE = TableWords(
    verdict="结论",
    columns=("通过的测试", "静默缺陷", "应关闭", "备注"),
    verdicts={Use.USE: "可用", Use.WITH_CARE: "谨慎使用", Use.NOT_MEASURED: "未测量", Use.AVOID: "避免使用"},
    best="**最佳**：{verdict}",
    passed="{passed} / {tests}",
    no_compiler="没有公开的昇腾编译器，因此检查得较少",
    # A reason is recorded in English alone.
    not_usable="原因（英文）：{reason}",
    origin="记录于 {date}，证据级别为 `{evidence}`，目标芯片为 {chip}",
    legend="。静默缺陷指已知会导致结果错误却不报错的问题。打开“应关闭”一列中的开关会带来更多此类缺陷。",
)
READMES = {"README.md": ENGLISH, "README.zh-CN.md": CHINESE}

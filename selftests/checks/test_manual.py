"""The manual's commands parse, its links lead somewhere, and both READMEs show one record."""

import re
import shlex
from itertools import takewhile

import pytest

from ascend_matrix.cli import CHECKOUT_VERBS, VERBS, parse
from ascend_matrix.files import bundled
from ascend_matrix.plan.config import load_config
from ascend_matrix.report.files.recorded_pages import stacks_table, with_block
from ascend_matrix.report.files.table_words import CHINESE, ENGLISH, READMES
from ascend_matrix.results.advise.advice import Use
from ascend_matrix.results.judge.expectations import load_expectations
from ascend_matrix.results.record.shipped import load_recording
from ascend_matrix.sessions import _NO_SESSION

PAGES = sorted([*bundled().glob("*.md"), *bundled().glob("docs/*.md")])
# The changelog speaks of earlier releases too.
MANUAL = [page for page in PAGES if page.name != "CHANGELOG.md"]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
CALL = re.compile(r"(?:^|[|(] ?|&& |^\w+=\S+ |bin/)(?=nox -s |ascend-matrix [a-z-])")


def commands_in(text):
    """Each call in a shell block or a span of code, as its words."""
    lines = [line for kind, block in FENCED.findall(text) if kind in ("", "sh") for line in block.splitlines()]
    lines += [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", FENCED.sub("", text))]
    for line in lines:
        for start in {match.end() for match in CALL.finditer(line)}:
            call = line[start:].partition(')"')[0] if line[:start].endswith("(") else line[start:]
            yield list(takewhile(lambda word: word not in ("|", ">", "&&"), shlex.split(call, comments=True)))


def blocks(name, kind):
    page = (bundled() / "docs" / name).read_text(encoding="utf-8")
    return [block for its_kind, block in FENCED.findall(page) if its_kind == kind]


def is_accepted(words):
    arguments = words[1:]
    if words[0] == "nox":
        session, rest = words[2], words[3:]
        sessions = {verb: [verb] for verb in VERBS if verb not in _NO_SESSION}
        sessions |= {f"stack({one.id})": ["stack", one.id] for one in load_config(bundled() / "matrix.toml").stacks}
        if session not in sessions or rest[:1] not in ([], ["--"]):
            return False
        arguments = [*sessions[session], *rest[1:]]
    try:
        parse(arguments)
    except SystemExit as ended:
        return ended.code == 0
    return True


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    prose = re.sub(r"`[^`]*`", "", FENCED.sub("", page.read_text(encoding="utf-8")))
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            yield link


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_every_command_of_a_page_parses(page):
    assert [words for words in commands_in(page.read_text(encoding="utf-8")) if not is_accepted(words)] == []


def test_the_manual_shows_a_command_for_most_verbs():
    shown = {word for page in MANUAL for words in commands_in(page.read_text(encoding="utf-8")) for word in words[1:3]}
    assert set(VERBS) - set(CHECKOUT_VERBS) - shown <= {"stack", "tools"}


@pytest.mark.parametrize(
    ("text", "accepted"),
    [
        ("Run `nox -s matrix --\n--strict`.", True),
        ("```sh\nA=1 ascend-matrix plan --json | cat  # --strange\n```", True),
        ("`nox -s qualify -- --strict`", False),
        ("`nox -s matrix --strict`", False),
        ("`nox -s init`", False),
        ('`nox -s "stack(none)"`', False),
        ('```sh\nray start --labels "$(ascend-matrix plan --label)"\n```', False),
        ("```\npip list | ascend-matrix doctor --logs -\n```", False),
    ],
)
def test_a_wrong_command_is_noticed(text, accepted):
    assert [is_accepted(words) for words in commands_in(text)] == [accepted]


def test_the_manual_names_exactly_the_options_of_matrix_that_qualify_lacks(capsys):
    def options(verb):
        with pytest.raises(SystemExit):
            parse([verb, "--help"])
        return set(re.findall(r"^  (--[\w-]+)", capsys.readouterr().out, re.MULTILINE))

    page = (bundled() / "docs" / "qualification.md").read_text(encoding="utf-8")
    named = set(re.findall(r"--[\w-]+", page.partition("every option of `matrix` except")[2].partition(".")[0]))
    assert named == options("matrix") - options("qualify") == options("matrix") - options("bisect")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_of_a_page_resolves(page):
    assert list(broken_links(page)) == []


def test_a_wrong_link_is_noticed(tmp_path):
    (tmp_path / "b.md").write_text("## A cell's `status`\n```sh\n# comment\n```\n")
    (tmp_path / "a.md").write_text("# A\n[1](b.md#a-cells-status) [2](#a) [3](b.md#comment) [4](c.md) [5](#b)")
    assert list(broken_links(tmp_path / "a.md")) == ["b.md#comment", "c.md", "#b"]


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", (bundled() / "README.md").read_text(encoding="utf-8")))
    assert {page.name for page in bundled().glob("docs/*.md")} == linked


def test_the_examples_of_both_files_load(tmp_path):
    policy, expectations = blocks("qualification.md", "toml")
    (tmp_path / "expectations.toml").write_text(expectations)
    assert len(load_expectations(tmp_path / "expectations.toml")) == 2
    others = [block for name in ("configuration.md", "own-suite.md", "many-hosts.md") for block in blocks(name, "toml")]
    (tmp_path / "tests").mkdir()
    (tmp_path / "matrix.toml").write_text("\n".join([*others, policy]))
    assert len(load_config(tmp_path / "matrix.toml").stacks) > 1


def test_the_tutorial_shows_what_its_steps_print(cli, tmp_path):
    (source,) = blocks("tutorial.md", "python")
    overrun, verdict, fault = blocks("tutorial.md", "text")
    steps = [
        ("", "", 1, overrun),
        ("tl.load(ids + at)", "tl.load(ids + at, mask=at < n)", 0, verdict),
        (".npu()", ".npu() + 2**30", 1, fault),
        ("x // width", "(x.to(tl.int64) // width).to(tl.int32)", 0, "no result was wrong"),
    ]
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests" / "test_rows.py").write_text(source)
    assert cli("init", "--no-collect", cwd=tmp_path).returncode == 0
    for old, new, status, shown in steps:
        source = source.replace(old, new)
        (tmp_path / "tests" / "test_rows.py").write_text(source)
        done = cli("matrix", "--variant=baseline", "--evidence=host", "--cpus=1", cwd=tmp_path)
        printed = " ".join(done.stdout.split())
        assert done.returncode == status, done.stdout + done.stderr
        assert [part for part in shown.split("\n\n") if " ".join(part.split()) not in printed] == []
    assert "known fault" not in printed


def test_the_chinese_readme_shows_the_recorded_results():
    readme = (bundled() / "README.zh-CN.md").read_text(encoding="utf-8")
    assert readme == with_block(readme, stacks_table(load_recording(), CHINESE)), "Run `nox -s record -- --pages`."


def test_both_languages_give_the_same_figures_and_have_every_verdict():
    english, chinese = (stacks_table(load_recording(), words) for words in (ENGLISH, CHINESE))
    assert english != chinese
    assert re.findall(r"\d+", english) == re.findall(r"\d+", chinese)
    assert all(set(words.verdicts) == set(Use) for words in READMES.values())

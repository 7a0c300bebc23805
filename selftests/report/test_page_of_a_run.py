"""The page of a real run, served over HTTP: its command, its log and its kernels."""

import functools
import http.server
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from selftests.support.projects import FIRST, cells_in, write_suite

SUITE = """
    import pytest
    import torch
    import torch_npu
    import triton
    import triton.language as tl

    @triton.jit
    def double(x, BLOCK: tl.constexpr):
        index = tl.arange(0, BLOCK)
        tl.store(x + index, tl.load(x + index) * 2)

    @triton.jit
    def forgotten(x):
        tl.store(x, 0)

    def test_chatty():
        print("a line\\n" * 200)
        raise KeyError("its output comes first in the log")

    @pytest.mark.parametrize("factor", [2, 3], ids=["twice", "it's thrice"])
    def test_double(factor):
        x = torch.ones(64).npu()
        double[(1,)](x, BLOCK=64)
        torch.testing.assert_close(x.cpu(), torch.full((64,), float(factor)))
"""
FAILING = "test_a.py::test_double[it's thrice]"


@pytest.fixture(scope="module")
def project(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    write_suite(folder / "a suite", test_a=SUITE)
    chosen = [f"--stack={FIRST}", "--variant=baseline", "--variant=extern-libs", "--cpus=1", "--evidence=host"]
    done = cli("matrix", *chosen, "--suite=a suite", "--out=first", cwd=folder)
    assert done.returncode == 1, done.stdout + done.stderr
    return folder


@pytest.fixture
def served(page, project):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=project / "first")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            page.goto(f"http://127.0.0.1:{server.server_port}/")
            yield page
        finally:
            server.shutdown()


def test_a_copied_command_reruns_that_test_in_that_cell(served, project):
    served.locator(".cell").first.click()
    served.locator("#panel").get_by_role("link", name="extern-libs", exact=True).click()
    served.locator("#panel .finding", has_text="differs from the reference").click()
    served.get_by_role("button", name="Copy").click()
    served.keyboard.press("Escape")
    field = served.get_by_label("Search tests")
    field.press("Control+V")
    path = {"PATH": os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"]))}
    subprocess.run(field.input_value(), shell=True, cwd=project, env=os.environ | path, timeout=600, check=False)
    (cell,) = cells_in(project / "results/latest")
    assert (cell["stack"], cell["variant"]) == (FIRST, "extern-libs")
    assert [(test["id"].rpartition("/")[2], test["outcome"]) for test in cell["tests"]] == [(FAILING, "failed")]


def test_a_failure_leads_to_its_kernel_and_to_its_place_in_the_log(served):
    expect(served.locator("#kernels tbody tr")).to_contain_text(["BLOCK=64"])
    expect(served.locator("#kernels")).to_contain_text("forgotten")
    served.locator("#tests").get_by_text(FAILING).first.click()
    panel = served.locator("#panel")
    panel.get_by_role("link", name="double", exact=True).click()
    expect(panel.locator(".build")).to_contain_text("of 1,572,864 bits")
    expect(panel.locator(".build summary")).to_have_text(
        ["kernel.ttir", "kernel.mlir", "command.sh", "kernel.hivm.mlir"]
    )
    panel.get_by_text("kernel.ttir").click()
    with served.expect_download() as saved:
        panel.get_by_role("link", name="Save").click()
    assert "tt.func" in saved.value.path().read_text()
    served.go_back()
    panel.get_by_text("pytest log").click()
    expect(served.locator(":target")).to_contain_text("test_double[it's thrice]")
    expect(served.locator(":target")).to_be_in_viewport()
    assert served.evaluate("scrollY") > 1000

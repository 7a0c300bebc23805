"""Later releases lower a kernel in their own process, where MLIR's reasons reach only stderr."""

from selftests.support.projects import by_id, cells_in, one_cell, write_suite

TESTS = """
    import os, torch, torch_npu, triton, triton.language as tl
    from triton._C.libtriton import ir, passes

    @triton.jit
    def kernel(x_ptr):
        tl.store(x_ptr, 1)

    def run_a_pass_on_a_spoilt_module(module, *_, **__):
        builder = ir.builder(module.context)
        spoilt = builder.get_or_insert_function(module, "spoilt", builder.get_function_ty([], []), "public", False)
        spoilt.add_entry_block()
        module.push_back(spoilt)
        manager = ir.pass_manager(module.context)
        passes.common.add_canonicalizer(manager)
        manager.run(module)

    def test_refused(monkeypatch):
        os.write(2, b"error: of something earlier\\n")
        backend = triton.backends.backends["ascend"].compiler.add_stages.__globals__
        monkeypatch.setitem(backend, "ttir_to_linalg", run_a_pass_on_a_spoilt_module)
        kernel[(1,)](torch.ones(1).npu())
"""


def test_a_pass_that_fails_in_process_gives_its_reason(cli, tmp_path):
    done = cli(*one_cell(write_suite(tmp_path / "tests", test_it=TESTS), tmp_path / "out"))

    test = by_id(cells_in(tmp_path / "out")[0])["test_it.py::test_refused"]
    assert "PassManager::run failed" in test["message"]
    assert (test["kind"], test["failure"]["key_line"]) == ("compile", "empty block: expect at least a terminator")
    assert test["failure"]["stage"] == "lowering"
    assert "empty block: expect at least" in done.stdout

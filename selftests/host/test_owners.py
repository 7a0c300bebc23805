"""The process's variables and Triton each have one owner. An import contract sees neither kind of trespass."""

import ast
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "src"
PACKAGES = ["ascend_matrix", "ascend_matrix_plugin"]
ENVIRON = ("os.environ", "os.environb")
CHANGING = ("pop", "popitem", "update", "setdefault", "clear")
WRITERS = {"os.putenv", "os.unsetenv", *(f"{name}.{method}" for name in ENVIRON for method in CHANGING)}


def writes_a_variable(node):
    if isinstance(node, ast.ImportFrom):
        return node.module == "os" and any(alias.name in ("environ", "putenv", "unsetenv") for alias in node.names)
    if isinstance(node, ast.Subscript):
        return not isinstance(node.ctx, ast.Load) and ast.unparse(node.value) in ENVIRON
    if isinstance(node, ast.Attribute):
        return ast.unparse(node) in (WRITERS if isinstance(node.ctx, ast.Load) else ENVIRON)
    return False


def imports_triton_by_name(node):
    is_import = isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__"))
    return is_import and ast.unparse(node.args[0]).lstrip("f'").startswith("triton")


def files_where(offends, packages):
    files = [path for package in packages for path in (SOURCE / package).rglob("*.py")]
    found = [path for path in files if any(map(offends, ast.walk(ast.parse(path.read_bytes()))))]
    return {str(path.relative_to(SOURCE)) for path in found}


def test_one_module_writes_the_variables():
    assert files_where(writes_a_variable, PACKAGES) == {"ascend_matrix_plugin/shared/variables.py"}


def test_one_folder_imports_triton_by_name():
    found = files_where(imports_triton_by_name, ["ascend_matrix_plugin"])
    # The probe is a program of its own, which runs no test.
    assert {name for name in found if "/triton/" not in name} == {"ascend_matrix_plugin/shared/probe.py"}


@pytest.mark.parametrize(
    ("code", "writes"),
    [
        ("before, os.environ['A'] = 1, '2'", True),
        ("del os.environ['A']", True),
        ("os.environ |= {}", True),
        ("os.environ.setdefault('A', '1')", True),
        ("from os import environ", True),
        ("copy = {**os.environ, 'A': os.environ['B'] + os.environ.get('C')}", False),
    ],
)
def test_each_way_to_write_a_variable_is_seen(code, writes):
    assert any(map(writes_a_variable, ast.walk(ast.parse(code)))) is writes

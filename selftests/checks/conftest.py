import pytest

from ascend_matrix.checks.environment import inspect_environment
from ascend_matrix.envs.uv import uv
from ascend_matrix.files import home
from ascend_matrix.lab.cann import activate, find_installs
from selftests.support import fake_host


@pytest.fixture(autouse=True)
def shared_bytecode(monkeypatch):
    """Without it, every import of torch compiles torch."""
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(home() / "bytecode"))
    monkeypatch.delenv("ASCEND_HOME_PATH", raising=False)


@pytest.fixture(scope="session")
def matched(stack_python):
    return inspect_environment(stack_python)


@pytest.fixture
def overlay(matched, tmp_path):
    """An environment of its own that sees the first stack behind it, with these wheels installed in this order."""

    def build(*requirements):
        folder = tmp_path / "an env"
        uv("venv", "--no-project", "--python", matched.python, folder)
        (inspect_environment(folder).site_packages / "stack.pth").write_text(str(matched.site_packages))
        for requirement in requirements:
            uv("pip", "install", "--python", folder, "--no-deps", requirement)
        return inspect_environment(folder)

    return build


@pytest.fixture
def toolkit(matched, tmp_path):
    def build(version="8.5.0", **options):
        root = fake_host.install_cann(tmp_path / "Ascend", version)
        fake_host.add_toolkit(root, matched.site_packages, **options)
        return activate(*find_installs([root]))

    return build

import pytest


def pytest_addoption(parser):
    parser.addoption("--hunt-seed", type=int, default=0, help="draws other shapes and programs")


@pytest.fixture
def seed(request):
    return request.config.getoption("hunt_seed")

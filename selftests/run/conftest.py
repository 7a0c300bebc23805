import pytest


@pytest.fixture(scope="module", autouse=True)
def on_the_stand_in(request):
    """Importing the stack's own torch_npu would add three seconds to each of these many runs. A file may ask for it."""
    with pytest.MonkeyPatch.context() as patch:
        if not getattr(request.module, "ON_THE_WHEEL", False):
            patch.setenv("ASCEND_MATRIX_TORCH_NPU", "stand-in")
        yield

import pytest

from tests.support import cupy_stand_in


@pytest.fixture
def stand_in():
    with cupy_stand_in.installed():
        yield cupy_stand_in.traffic


@pytest.fixture(params=["stand-in", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    """Runs a test twice: on the stand-in, and on a real GPU where there is one."""
    if request.param == "stand-in":
        request.getfixturevalue("stand_in")
    return request.param

import os

import pytest
from hypothesis import HealthCheck, settings

from fastbp._core import runtime

os.environ["MPLBACKEND"] = "Agg"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(params=runtime.supported_isas())
def isa(request):
    """Runs the test on each instruction set that the machine has."""
    before = runtime.current_isa()
    runtime.use_isa(request.param)
    yield request.param
    runtime.use_isa(before)


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return request.param

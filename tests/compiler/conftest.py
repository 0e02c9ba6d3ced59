import numpy as np
import pytest


@pytest.fixture(autouse=True)
def reseed(request):
    """What a test draws from its module's `RNG` must not depend on the tests that ran before it."""
    if rng := getattr(request.module, "RNG", None):
        rng.bit_generator.state = np.random.default_rng(1).bit_generator.state

import pytest

from tests.system.stream.pipeline import Pipeline


@pytest.fixture
def pipeline(kafka, name, offkilter):
    return Pipeline(kafka, name, offkilter)

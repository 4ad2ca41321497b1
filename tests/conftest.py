import pytest
from samples import garden

import abline


@pytest.fixture(scope="session")
def plants():
    return garden()


@pytest.fixture(scope="session")
def penguins():
    return abline.dataset("penguins")


@pytest.fixture(scope="session")
def cars():
    return abline.dataset("mtcars")


@pytest.fixture(scope="session")
def survey():
    return abline.dataset("survey")

import pytest
import torch

from airfed.core.access import UNRESTRICTED
from airfed.tasks.learning import models


def test_the_network_tests_as_it_trains():
    model = models.build("cnn", UNRESTRICTED, (3, 19, 22), 5)
    images = torch.randn(4, 3, 19, 22)
    with torch.no_grad():
        tested = model(images)
    torch.testing.assert_close(tested, model(images))


@pytest.mark.parametrize(("name", "size"), [("linear", 7850), ("cnn", 21840)])
def test_models_have_the_papers_sizes(name, size):
    model = models.build(name, UNRESTRICTED, (1, 28, 28), 10)
    assert sum(parameter.numel() for parameter in model.parameters()) == size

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


@pytest.mark.parametrize(
    ("parameters", "outputs", "expected"),
    [
        ("*, width=3, **options", "width", 3),
        ("shape, **options", "shape[0]", 7),
        ("shape, classes, **options", "classes", 5),
        ("*arguments", "arguments[1]", 5),
        ("*arguments, **options", "arguments[1]", 5),
    ],
)
def test_a_users_function_gets_the_arguments_that_it_takes(tmp_path, parameters, outputs, expected):
    (tmp_path / "own.py").write_text(f"import torch\ndef build({parameters}): return torch.nn.Linear(7, {outputs})\n")
    assert models.build(f"{tmp_path}/own.py:build", UNRESTRICTED, (7,), 5).out_features == expected

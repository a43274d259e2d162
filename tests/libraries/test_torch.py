"""The PyTorch port. It works on copies, so its write-back can be checked on the CPU too."""

import copy

import numpy as np
import pytest

from ports.port import Declined

torch = pytest.importorskip("torch")

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
PROGRAM = """
import torch

def diffuse(field, steps):
    for _ in range(steps):
        field += 0.2 * (field.roll(1, 0) - field)
    return field

def noisy(values):
    return (torch.from_numpy(values) + torch.randn(4, dtype=torch.float64)).numpy()

def train(model, optimiser, x):
    model.train()
    for _ in range(3):
        optimiser.zero_grad()
        loss = model(x).sin().mean()
        loss.backward()
        optimiser.step()
    return loss.item()

def forward(model, x):
    return model(x)

def failing(field):
    field += 1
    return field @ field

def logged(field, history):
    history.append(field.sum())
"""


@pytest.fixture(params=DEVICES)
def on_device(request, ported):
    def load(function, *arguments, library="torch"):
        port = ported(library, function, *arguments)
        port.module.TORCH_DEVICE = request.param
        return port

    return load


def make_model():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.BatchNorm1d(3)).double().eval()
    return model, torch.optim.Adam(model.parameters(), eps=1e-3), torch.rand(8, 4).double()


def test_a_change_in_place_reaches_the_callers_tensor(define, on_device):
    diffuse, field = define(PROGRAM).diffuse, torch.rand(5, 5)
    expected = diffuse(field.clone(), 3)
    assert on_device(diffuse, field, 3)(field, 3) is field
    torch.testing.assert_close(field, expected)


def test_random_numbers_and_numpy_arrays_are_the_originals(define, on_device):
    noisy = define(PROGRAM).noisy
    port = on_device(noisy, np.ones(4))
    results = []
    for function in (noisy, port):
        torch.manual_seed(1)
        results.append(function(np.ones(4)))
    np.testing.assert_array_equal(*results)


def test_training_carries_on_from_one_call_to_the_next(define, on_device):
    train = define(PROGRAM).train
    theirs, ours = make_model(), make_model()
    port = on_device(train, *ours)
    for _ in range(2):
        assert port(*ours) == pytest.approx(train(*theirs))
    torch.testing.assert_close(ours[0].state_dict(), theirs[0].state_dict())
    torch.testing.assert_close(ours[1].state_dict()["state"], theirs[1].state_dict()["state"])
    assert ours[0].training
    assert list(ours[1].param_groups[0]) == list(theirs[1].param_groups[0])


def test_a_result_that_needs_gradients_goes_back_to_the_original(define, on_device):
    model, _, x = make_model()
    port = on_device(define(PROGRAM).forward, model, x)
    with pytest.raises(port.module.Fallback, match="gradients"):
        port(model, x)


def test_a_failure_leaves_the_inputs_alone(define, on_device):
    field = torch.zeros(2, 3)
    port, before = on_device(define(PROGRAM).failing, field), copy.deepcopy(field)
    with pytest.raises(port.module.Fallback):
        port(field)
    torch.testing.assert_close(field, before)


def test_a_change_to_a_list_is_declined(define, ported):
    with pytest.raises(Declined, match="only gets a copy"):
        ported("torch", define(PROGRAM).logged, torch.ones(2), [])


@pytest.mark.slow
def test_a_long_loops_body_is_what_gets_compiled(define, on_device):
    diffuse, field = define(PROGRAM).diffuse, torch.rand(5, 5)
    port = on_device(diffuse, field, 300, library="torch-compile")
    assert "torch_compiled(diffuse_step)" in port.port.body
    torch.testing.assert_close(port(field.clone(), 300), diffuse(field, 300))

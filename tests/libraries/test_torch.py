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
    return field @ field

def stored(field, table):
    table[0] = field.sum().item()

class Swarm:
    def __init__(self):
        self.state = torch.rand(6, 4, dtype=torch.float64)
        self.speed, self.place = self.state[:, 2:], self.state[:, :2].clone()
        self.steps, self.trail = 0, []

    def step(self):
        self.speed += 0.1 * torch.randn_like(self.speed) + torch.ones(2)
        self.place = self.place + self.state[:, 2:]
        self.steps += 1
        self.trail.append(self.place.norm())

def by_hand(weights, x):
    for _ in range(3):
        (x.to("cpu") @ weights).square().mean().backward()
        weights.data -= 0.1 * weights.grad
        weights.grad.zero_()

def epoch(model, optimiser, schedule, loader):
    for (x,) in loader:
        optimiser.zero_grad()
        torch.nn.functional.dropout(model(x), 0.3).sin().mean().backward()
        optimiser.step()
        schedule.step()
    return model(x).detach().cpu().numpy()

def fresh_model(x):
    model = torch.nn.Linear(4, 2).double()
    return model, model(x).detach()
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


def test_a_list_gets_host_tensors_and_loses_them_on_a_failure(define, on_device):
    history = []
    port = on_device(define(PROGRAM).logged, torch.ones(2), history)
    port(torch.ones(2), history)
    with pytest.raises(port.module.Fallback):
        port(torch.ones(2, 3), history)
    torch.testing.assert_close(history, [torch.tensor(2.0)])


def test_a_change_to_an_array_is_declined(define, ported):
    with pytest.raises(Declined, match="could not undo"):
        ported("torch", define(PROGRAM).stored, torch.ones(2), np.ones(1))


def seeded(function, make_arguments):
    """What a call leaves behind, and the random number that comes next."""
    torch.manual_seed(2)
    arguments = make_arguments()
    return function(*arguments), arguments, torch.rand(1)


def test_an_objects_state_and_views_are_kept(define, on_device):
    swarm = define(PROGRAM).Swarm
    port = on_device(swarm.step, swarm())
    ours, theirs = (seeded(step, lambda: [swarm()]) for step in (port, swarm.step))
    torch.testing.assert_close((vars(ours[1][0]), ours[2]), (vars(theirs[1][0]), theirs[2]))


def test_an_update_through_data_is_written_back(define, on_device):
    def make():
        return torch.rand(4, requires_grad=True), torch.rand(8, 4)

    by_hand = define(PROGRAM).by_hand
    ours, theirs = (seeded(run, make)[1][0] for run in (on_device(by_hand, *make()), by_hand))
    torch.testing.assert_close((ours, ours.grad), (theirs, theirs.grad))


def test_a_shuffled_loader_dropout_and_a_schedule_follow_the_original(define, on_device):
    def make():
        model, optimiser, x = make_model()
        loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x), 4, shuffle=True)
        return model, optimiser, torch.optim.lr_scheduler.StepLR(optimiser, 1), loader

    epoch = define(PROGRAM).epoch
    ours, theirs = (seeded(run, make) for run in (on_device(epoch, *make()), epoch))
    torch.testing.assert_close(ours[::2], theirs[::2])
    assert ours[1][2].state_dict() == theirs[1][2].state_dict()


def test_a_model_that_is_made_inside_starts_from_the_same_weights(define, on_device):
    fresh_model, x = define(PROGRAM).fresh_model, torch.rand(3, 4).double()
    ours, theirs = (seeded(run, lambda: [x])[0] for run in (on_device(fresh_model, x), fresh_model))
    torch.testing.assert_close((ours[0].state_dict(), ours[1]), (theirs[0].state_dict(), theirs[1]))


@pytest.mark.slow
def test_a_long_loops_body_is_what_gets_compiled(define, on_device):
    diffuse, field = define(PROGRAM).diffuse, torch.rand(5, 5)
    port = on_device(diffuse, field, 300, library="torch-compile")
    assert "torch_compiled(diffuse_step)" in port.port.body
    torch.testing.assert_close(port(field.clone(), 300), diffuse(field, 300))


SETTINGS = """
import torch
def settings(x):
    cudnn = torch.backends.cudnn
    seen = cudnn.enabled, cudnn.deterministic, cudnn.benchmark
    cudnn.benchmark = False
    return x + 1, seen
"""


@pytest.mark.parametrize("device", DEVICES)
def test_cudnn_keeps_the_programs_settings(define, ported, device):
    port, cudnn = ported("torch", define(SETTINGS).settings, torch.ones(2)), torch.backends.cudnn
    port.module.TORCH_DEVICE = device
    with cudnn.flags(enabled=False, deterministic=True, benchmark=True, allow_tf32=True):
        assert port(torch.ones(2))[1] == (False, True, True)
        assert (cudnn.deterministic, cudnn.benchmark, cudnn.allow_tf32) == (True, False, True)

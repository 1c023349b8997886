"""The penalty, the augmentation and the stopper, each in a loop of the user's own."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import ElasticNet
from torch import nn, optim

from taut.nn import Augment, EarlyStopping, Penalty


def filled(module, value=1.0):
    for parameter in module.parameters():
        nn.init.constant_(parameter, value)
    return module


@pytest.mark.parametrize(("option", "expected"), [("weight_decay", 0.95), ("l2", 0.90), ("l1", 0.0)])
@pytest.mark.parametrize("zero_gradients", [True, False])
def test_one_adam_step_moves_only_the_weights(option, expected, zero_gradients):
    module = filled(nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.LayerNorm((2, 2)), nn.Linear(2, 2)))
    module[3].requires_grad_(False)
    for parameter in module.parameters() if zero_gradients else ():
        parameter.grad = torch.zeros_like(parameter)
    Penalty(module, **{option: 0.5}).step(optim.Adam(module.parameters(), lr=0.1))
    for name, parameter in module.named_parameters():
        np.testing.assert_allclose(parameter.detach(), expected if name == "0.weight" else 1, atol=1e-6)


@pytest.mark.parametrize(
    "make",
    [
        lambda p: optim.SGD(p, lr=0.2),
        lambda p: optim.SGD(p, lr=0.05, momentum=0.8, dampening=0.2),
        lambda p: optim.SGD(p, lr=0.05, momentum=0.8, nesterov=True),
        lambda p: optim.Adam(p, lr=0.05),
        lambda p: optim.AdamW(p, lr=0.05, weight_decay=0, amsgrad=True),
    ],
)
def test_a_linear_layer_reaches_the_elastic_net_solution(make):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 6)) * [1, 2, 0.5, 1, 1, 1]
    y = X[:, :3] @ [1, -0.5, 2] + 1 + rng.normal(size=80) / 2
    truth = ElasticNet(alpha=0.3, l1_ratio=2 / 3, tol=1e-12).fit(X, y)
    layer = filled(nn.Linear(6, 1).double())
    optimizer, penalty = make(layer.parameters()), Penalty(layer, l1=0.2, l2=0.1)
    for _ in range(400):
        optimizer.zero_grad()
        ((layer(torch.tensor(X))[:, 0] - torch.tensor(y)).square().mean() / 2).backward()
        penalty.step(optimizer)
    found = layer.weight.detach().numpy()[0]
    np.testing.assert_allclose([*found, layer.bias.item()], [*truth.coef_, truth.intercept_], atol=1e-4)
    assert (found == 0).tolist() == (truth.coef_ == 0).tolist() == [False] * 3 + [True] * 3


def test_strengths_by_layer():
    body = nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1))
    module = filled(nn.ModuleDict({"body": body, "body2": nn.Linear(1, 1)}))
    Penalty(module, l1={"body.1": 3, "body": 1}).step(optim.SGD(module.parameters(), lr=0.1))
    assert [layer.weight.item() for layer in (*body, module["body2"])] == pytest.approx([0.9, 0.7, 1])
    with pytest.raises(ValueError, match="Did you mean 'body2'"):
        Penalty(module, l2={"bodi2": 1})
    with pytest.raises(ValueError, match="RMSprop"):
        Penalty(module, l1=1).step(optim.RMSprop(module.parameters()))


@pytest.mark.parametrize(
    ("patience", "interrupt", "epochs_run"), [(10, None, 5), (1, None, 4), (2, None, 5), (10, 4, 4)]
)
def test_the_third_epoch_comes_back_on_every_way_out(patience, interrupt, epochs_run):
    module = nn.BatchNorm1d(1)
    try:
        with EarlyStopping(module, patience) as stopper:
            for epoch, loss in enumerate([5, 3, 1, 2, 2.5], 1):
                filled(module, epoch).running_mean.fill_(epoch)
                if epoch == interrupt:
                    raise KeyboardInterrupt
                if stopper.update(loss):
                    break
    except KeyboardInterrupt:
        assert interrupt
    assert (epoch, stopper.best_epoch, stopper.best_loss) == (epochs_run, 3, 1)
    assert module.weight.item() == module.running_mean.item() == 3


def test_a_loss_of_nan_is_never_the_best():
    stopper = EarlyStopping(nn.Identity(), patience=2)
    assert [stopper.update(loss) for loss in (np.nan, 2, np.nan, np.nan)] == [False, False, False, True]
    assert stopper.best_epoch == 2


def only(**amounts):
    augment = Augment(**{"rotate": 0, "scale": 0, "shift": 0} | amounts)
    return lambda images: augment(images, torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("flip", "axes"),
    [
        ("none", [()]),
        ("horizontal", [(), (2,)]),
        ("vertical", [(), (1,)]),
        ("both", [(), (1,), (2,), (1, 2)]),
    ],
)
def test_flips_are_exact_and_drawn_for_each_image(flip, axes):
    image = torch.arange(105, dtype=torch.uint8).view(3, 5, 7)
    batch = only(flip=flip)(image.expand(50, -1, -1, -1))
    assert batch.dtype == torch.uint8
    assert {one.numpy().tobytes() for one in batch} == {image.flip(axis).numpy().tobytes() for axis in axes}


def test_each_change_moves_a_spot_as_far_as_asked_on_an_oblong_image():
    y, x = torch.meshgrid(torch.arange(-20.0, 21), torch.arange(-30.0, 31), indexing="ij")
    spots = torch.exp(-((x - 10) ** 2 + y**2) / 4).expand(300, -1, -1)

    def centres(**amounts):
        moved = only(**amounts)(spots)
        return ((moved * (x + 1j * y)).sum((1, 2)) / moved.sum((1, 2))).numpy()

    def span(values):
        return pytest.approx([values.min(), values.max()], rel=0.03)

    turned, zoomed, shifted = centres(rotate=60), centres(scale=0.3), centres(shift=0.1) - 10
    assert span(np.angle(turned, deg=True)) == [-60, 60]
    np.testing.assert_allclose(abs(turned), 10, atol=0.02)
    assert span(zoomed.real) == [7, 13]
    assert (span(shifted.real), span(shifted.imag)) == ([-6.1, 6.1], [-4.1, 4.1])


@pytest.mark.parametrize("bad", [{"rotate": 200}, {"scale": 1}, {"shift": -1}, {"flip": "sideways"}])
def test_a_bad_amount_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Augment(**bad)

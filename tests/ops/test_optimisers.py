import numpy as np
import pytest

import perfkit as pk
from tests.arrays import scrambled

SWAPPED = {"step": 1, "exp_avg": np.ones(3, ">f8"), "exp_avg_sq": np.ones(3, ">f8")}
SETTINGS = {"lr": 0.01, "betas": (0.8, 0.95), "eps": 1e-6, "weight_decay": 0.1}


@pytest.mark.parametrize("impl", ["parallel", "numpy"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-13)])
@pytest.mark.parametrize("optimiser", ["SGD", "AdamW"])
def test_a_hundred_steps_agree_with_pytorch(optimiser, dtype, tolerance, impl):
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    params = [scrambled(rng.standard_normal(s).astype(dtype), rng) for s in [(70, 33), (5,), ()]]
    tensors = [torch.tensor(p.copy()) for p in params]
    settings, state = SETTINGS if optimiser == "AdamW" else {"lr": 0.01}, {}
    theirs = getattr(torch.optim, optimiser)(tensors, **settings)
    for _ in range(100):
        grads = [rng.standard_normal(p.shape).astype(dtype) for p in params]
        for tensor, gradient in zip(tensors, grads, strict=True):
            tensor.grad = torch.tensor(gradient)
        theirs.step()
        if optimiser == "AdamW":
            pk.adamw_step(params, grads, state, impl=impl, **settings)
        else:
            pk.sgd_step(params, grads, impl=impl, **settings)
    for ours, tensor in zip(params, tensors, strict=True):
        np.testing.assert_allclose(ours, tensor.numpy(), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_the_first_step_decays_then_moves_by_the_rate_and_skips_integers(dtype):
    params, state = [np.arange(3), np.full(40, 2, dtype), np.ones(2)], {}
    grads = [np.ones(3), np.full(40, -1e-4, dtype), None]
    pk.adamw_step(params, grads, state, lr=0.5, eps=0, weight_decay=0.5)
    np.testing.assert_allclose(params[1], 2, rtol=1e-6)
    assert (params[0].tolist(), params[2].tolist(), list(state)) == ([0, 1, 2], [1, 1], [1])
    assert (state[1]["step"], state[1]["exp_avg"].dtype) == (1, np.float32)
    pk.adamw_step(params, grads, state, lr=0.5, eps=0, weight_decay=0)
    np.testing.assert_allclose(params[1], 2.5, rtol=1e-6)
    pk.sgd_step(params, [np.ones(3), np.ones(40, dtype), None], 0.25)
    np.testing.assert_allclose(params[1], 2.25, rtol=1e-6)


@pytest.mark.parametrize(
    ("second", "gradient", "settings", "cause"),
    [
        (np.ones(3), np.ones(4), {}, r"grads\[1\] has shape"),
        (np.broadcast_to(np.ones(3), 3), np.ones(3), {}, r"params\[1\] is read-only"),
        ([1.0], [1.0], {}, "must be a NumPy array"),
        (np.ones(3), np.ones(3, complex), {}, "real numbers"),
        (np.ones(3), np.ones(3), {"lr": -1}, "lr must be"),
        (np.ones(3), np.ones(3), {"betas": (0.9, 1)}, "betas"),
        (np.ones(3), np.ones(3), {"state": {1: {"step": 1}}}, r"state\[1\]"),
        (np.ones(3), np.ones(3), {"state": {1: SWAPPED}}, "byte order"),
    ],
)
def test_nothing_is_updated_if_anything_is_wrong(second, gradient, settings, cause):
    first, settings = np.ones(3), {"state": {}, **settings}
    with pytest.raises((TypeError, ValueError), match=cause):
        pk.adamw_step([first, second], [np.ones(3), gradient], **settings)
    assert first.tolist() == [1, 1, 1]
    assert 0 not in settings["state"]


def test_a_repeated_step_still_checks_every_pair_before_any_update():
    params = [np.ones(8)[::2], np.ones(4)]
    for _ in range(2):
        pk.sgd_step(params, [np.ones(4)] * 2, 0.25)
    with pytest.raises(ValueError, match=r"grads\[1\] has shape"):
        pk.sgd_step(params, [np.ones(4), np.ones(1)], 0.25)
    assert np.array_equal(params, np.full((2, 4), 0.5))

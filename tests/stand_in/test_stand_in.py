"""The stand-in is only proof if it fails where a GPU would."""

import copy

import pytest
import torch


@pytest.fixture
def gpu(stand_in):
    with stand_in.plugged_in(devices=2):
        yield stand_in


@pytest.mark.parametrize(
    "job",
    [
        lambda values: values + torch.arange(3),
        lambda values: values + values.to("cuda:1"),
        lambda values: torch.cat([values, torch.arange(3)]),
        lambda values: torch.arange(3)[values],
        lambda values: values.index_select(0, torch.tensor(0)),
        lambda values: torch.tensor(0).add_(values[0]),
    ],
)
def test_an_op_on_two_devices_is_refused(gpu, job):
    with pytest.raises(RuntimeError, match="device"):
        job(torch.arange(3, device="cuda"))


def test_numpy_cannot_read_its_memory(gpu):
    with pytest.raises(TypeError, match="cuda:0"):
        torch.ones(3, device="cuda").numpy()


@pytest.mark.parametrize(
    ("job", "count"),
    [
        (lambda values: values.tolist(), 1),
        (lambda values: values[: values[1]], 1),
        (lambda values: values[values > 0], 1),
        (lambda values: values[[0, 1]], 1),
        (lambda values: values.repeat_interleave(values), 1),
        (lambda values: values.new_tensor([1]), 1),
        (lambda values: torch.tensor([1]).to(values.device), 1),
        (lambda values: torch.tensor([1]).to(values.device, non_blocking=True), 0),
        (lambda values: (values * torch.tensor(2)).sort(), 0),
    ],
)
def test_each_kind_of_wait_is_counted(gpu, job, count):
    values = torch.arange(3, device="cuda")
    with gpu.counting_waits() as waits:
        job(values)
    assert waits.total() == waits["test_stand_in"] == count


def test_products_follow_autocast_and_tensorfloat(gpu):
    value, one = torch.full((1, 1), 100.01, device="cuda"), torch.ones(1, 1, device="cuda")
    assert (value @ one).item() == pytest.approx(100.01)
    with torch.autocast("cuda", torch.bfloat16):
        assert (value @ one).dtype == torch.bfloat16
    torch.backends.cuda.matmul.allow_tf32 = True
    rounded = value @ one
    torch.backends.cuda.matmul.allow_tf32 = False
    assert rounded.item() == 100  # ten bits of mantissa step by 1/16 here


def test_a_module_on_it_can_be_copied(gpu):
    layer = torch.nn.Linear(2, 2).cuda()
    twin = copy.deepcopy(layer)
    assert torch.equal(twin.weight, layer.weight)
    assert twin.weight.data_ptr() != layer.weight.data_ptr()


def test_it_is_gone_after_its_test(stand_in):
    with stand_in.plugged_in():
        assert torch.accelerator.is_available()
    assert not torch.cuda.is_available()
    assert not torch.accelerator.is_available()

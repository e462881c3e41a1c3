import io

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import feedline as fl
from feedline.loader.workers.bundle import Bundle, is_small
from feedline.loader.workers.transfer import Transfer, find_device
from tests.training.parts import detect_keys, write_boxes

MIXED = [
    torch.tensor([True, False, True]),
    torch.arange(8.0).view(2, 4),
    torch.empty(0, 4),
    torch.tensor(7),
    torch.arange(6, dtype=torch.bfloat16)[1:4],
    torch.tensor([[-1, 2**40]]),
    torch.ones(1, 3, 1),
]


class Copies(TorchDispatchMode):
    """Counts those from the host to another device."""

    count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        if operation is torch.ops.aten._to_copy.default:
            self.count += args[0].is_cpu and not result.is_cpu
        return result


def unpacked(tensors):
    bundle = Bundle(tensors, pinned=False)
    copies = bundle.unpack(bundle.buffer.clone())
    return [copies[id(each)] for each in tensors]


@pytest.mark.parametrize("tensors", [MIXED, [torch.empty(0, 4), torch.empty(0).long()]])
def test_tensors_come_out_as_they_went_in_and_can_be_saved(tensors):
    torch.save(unpacked(tensors), stream := io.BytesIO())
    stream.seek(0)
    torch.testing.assert_close(torch.load(stream), tensors, rtol=0, atol=0)


def test_changing_one_in_place_leaves_the_others_fit_for_autograd():
    first, second = unpacked([torch.ones(2), torch.full((2,), 3.0)])
    loss = ((weight := torch.ones(2, requires_grad=True)) * second).sum()
    first.mul_(5)
    loss.backward()
    assert weight.grad.tolist() == [3, 3]


def test_what_its_bytes_do_not_describe_goes_by_itself():
    odd = [torch.eye(3).to_sparse(), torch.eye(3).T[:2], torch.nn.Parameter(torch.ones(1))]
    assert not any(map(is_small, [*odd, torch.zeros(1 << 20)]))


@pytest.mark.parametrize("name", ["meta", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_batch_of_boxes_takes_two_copies_and_none_when_it_is_passed_on(tmp_path, name):
    stages = [{"steps": 1, "size": 96}]
    plan = fl.Plan(**detect_keys(write_boxes(tmp_path), batch_size=8, stages=stages))
    with Copies() as copies:
        batch = fl.Loader(plan, workers=0, device=name).batch(0)
        assert Transfer(find_device(name))(batch) is batch
    assert copies.count == 2  # the images, and all else
    host = fl.Loader(plan, workers=0).batch(0)
    for moved, own in zip(batch.boxes + batch.labels, host.boxes + host.labels, strict=True):
        assert (moved.device.type, moved.shape, moved.dtype) == (name, own.shape, own.dtype)
        assert moved.is_meta or moved.cpu().equal(own)

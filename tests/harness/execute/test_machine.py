"""Which GPU each xdist worker gets."""

from torchcase.execute.machine import gpu_for_worker


def test_each_worker_gets_its_own_gpu():
    assert [gpu_for_worker(index, 2, None) for index in range(3)] == ["0", "1", "0"]
    assert [gpu_for_worker(index, 2, "4,7") for index in range(2)] == ["4", "7"]
    assert gpu_for_worker(None, 2, None) == gpu_for_worker(1, 1, None) == ""

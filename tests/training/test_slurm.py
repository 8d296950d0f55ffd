import pytest

from pollen_jax.errors import InputError
from pollen_jax.training.slurm import own_gpus


def tasks_gpus(on_node, shown):
    """`shown` has each task's CUDA_VISIBLE_DEVICES."""
    node = {
        "SLURM_GPUS_ON_NODE": str(on_node),
        "SLURM_GTIDS": ",".join(map(str, range(len(shown)))),
    }
    return [
        own_gpus(node | {"SLURM_LOCALID": str(task), "CUDA_VISIBLE_DEVICES": gpus})
        for task, gpus in enumerate(shown)
    ]


# The variables are those that Slurm 22.05 sets for each request.
@pytest.mark.parametrize(
    ("on_node", "shown", "wanted"),
    [
        pytest.param(2, ["0", "1"], [[0], [0]], id="-n2 --gpus-per-task=1"),
        pytest.param(4, ["0,1", "2,3"], [[0, 1], [0, 1]], id="-n2 --gpus-per-task=2"),
        pytest.param(4, ["0,1,2,3"], [[0, 1, 2, 3]], id="-n1 --gpus-per-node=4"),
        pytest.param(4, ["0,1,2,3"] * 2, [[0, 1], [2, 3]], id="-n2 --gpus-per-node=4"),
        pytest.param(2, ["0,1"] * 2, [[0], [1]], id="-n2 --gres=gpu:2"),
        pytest.param(2, [""] * 2, [[0], [1]], id="-n2 --gpus-per-task=1 --gpu-bind=none"),
        pytest.param(0, [""] * 2, [None, None], id="-n2"),
    ],
)
def test_every_gpu_gets_one_task(on_node, shown, wanted):
    assert tasks_gpus(on_node, shown) == wanted


def test_gpus_that_cannot_be_shared_evenly_are_refused():
    with pytest.raises(InputError, match="3 tasks cannot share its 4 GPUs"):
        tasks_gpus(4, ["0,1,2,3"] * 3)

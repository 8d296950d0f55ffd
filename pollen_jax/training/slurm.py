"""Which GPUs belong to a task of a Slurm job, by the variables that srun sets."""

from collections.abc import Mapping

from pollen_jax.errors import InputError


def own_gpus(environment: Mapping[str, str]) -> list[int] | None:
    """Positions among the GPUs that this task can see, or None to leave the choice to JAX.

    JAX takes the one GPU whose position is the task's number on its node. That fails where Slurm
    shows each task only its own, and wastes the rest where a node has fewer tasks than GPUs.
    """
    shown = [gpu for gpu in environment.get("CUDA_VISIBLE_DEVICES", "").split(",") if gpu]
    on_node = int(environment.get("SLURM_GPUS_ON_NODE", len(shown)))
    if not on_node or "SLURM_GTIDS" not in environment or "JAX_LOCAL_DEVICE_IDS" in environment:
        return None
    visible = len(shown) or on_node  # With --gpu-bind=none, Slurm names none and shows all.
    tasks = len(environment["SLURM_GTIDS"].split(","))
    if visible < on_node:  # Slurm has shared them out already.
        return list(range(visible))
    each, spare = divmod(visible, tasks)
    if spare:
        raise InputError(
            f"This node's {tasks} tasks cannot share its {visible} GPUs evenly. Ask for one task "
            "a GPU, or one a node."
        )
    first = each * int(environment["SLURM_LOCALID"])
    return list(range(first, first + each))

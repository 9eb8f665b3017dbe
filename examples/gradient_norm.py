"""The norm of gradients that are sharded over ranks, with the same bits for any number of ranks.

    torchrun --standalone --nproc-per-node 4 examples/gradient_norm.py

An all-reduce of the ranks' sums of squares rounds each of them, so its norm depends on the
sharding, and so does all the training that follows a clipped step. States are not rounded.
"""

import argparse
import os

import torch
import torch.distributed as dist

import gpureduce


def global_norm(gpu: gpureduce.Client, shards: list[torch.Tensor]) -> float:
    """Every rank gives its shards, which are of one type, and gets the norm of everyone's."""
    mine = gpu.merge(gpu.partial(shard, "norm") for shard in shards)
    everyone = [mine] * dist.get_world_size()
    dist.all_gather_object(everyone, mine)  # Some dozens of bytes each
    return float(gpu.finish(gpu.merge(everyone))["norm"])


def gradients() -> list[torch.Tensor]:
    """Those of one step of a small model, which are the same on every rank."""
    torch.manual_seed(0)
    layers = torch.nn.Linear(64, 257), torch.nn.GELU(), torch.nn.Linear(257, 2)
    model = torch.nn.Sequential(*layers)
    model(torch.randn(32, 64)).square().mean().backward()
    return [parameter.grad for parameter in model.parameters()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--init-method", default="env://", help="how the ranks find each other")
    options = parser.parse_args()
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    device = "cpu"
    if torch.cuda.is_available():
        device = "cuda"
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    dist.init_process_group("gloo", options.init_method, rank=rank, world_size=ranks)

    # Each rank keeps a slice of every gradient, as with FSDP or ZeRO.
    shards = [whole.flatten().tensor_split(ranks)[rank].to(device) for whole in gradients()]
    with gpureduce.local() as gpu:
        print(f"rank {rank} of {ranks}: the norm is {global_norm(gpu, shards)!r}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

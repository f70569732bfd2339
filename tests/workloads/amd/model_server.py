"""model_server.py LIBRARY GPUS KERNELS REPLAYS: a spawned worker for each GPU replays a large graph.

When every worker is half done it creates the file `halfway`, and waits for the file `go-on`.
"""

import ctypes
import multiprocessing
import sys
import time
from multiprocessing.synchronize import Barrier
from pathlib import Path


def work(path: str, gpu: int, kernels: int, replays: int, halfway: Barrier) -> None:
    library = ctypes.CDLL(path)
    library.capture_graph.restype = ctypes.c_void_p
    assert library.hipSetDevice(gpu) == 0
    graph = ctypes.c_void_p(library.capture_graph(kernels))
    library.replay_graph(graph, replays // 2)
    if halfway.wait() == 0:
        Path("halfway").touch()
    while not Path("go-on").exists():
        time.sleep(0.05)
    library.replay_graph(graph, replays - replays // 2)


def main() -> None:
    gpus, kernels, replays = map(int, sys.argv[2:])
    context = multiprocessing.get_context("spawn")
    halfway = context.Barrier(gpus, timeout=200)
    arguments = [(sys.argv[1], gpu, kernels, replays, halfway) for gpu in range(gpus)]
    workers = [context.Process(target=work, args=each) for each in arguments]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    sys.exit(any(worker.exitcode != 0 for worker in workers))


if __name__ == "__main__":
    main()

"""Runs a small network on ncnn's Vulkan backend, and prints its result."""

import ncnn
import numpy as np

NETWORK = """7767517
4 4
Input in 0 1 in
Pooling pool 1 1 in pooled 0=1 1=2 2=2
Sigmoid squash 1 1 pooled squashed
Softmax out 1 1 squashed out
"""


def main() -> None:
    with ncnn.Net() as net:
        net.opt.use_vulkan_compute = True
        net.load_param_mem(NETWORK)
        net.load_model(ncnn.DataReaderFromEmpty())
        image = np.linspace(-2, 2, 3 * 16 * 16, dtype=np.float32).reshape(3, 16, 16)
        with net.create_extractor() as extractor:
            extractor.input("in", ncnn.Mat(image))
            _, result = extractor.extract("out")
            print(np.array(result)[:, 0, :3].round(3).tolist())
    ncnn.destroy_gpu_instance()


if __name__ == "__main__":
    main()

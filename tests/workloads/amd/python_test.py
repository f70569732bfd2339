"""python_test.py LIBRARY [ROCTX]: runs a HIP library through ctypes, which loads it RTLD_LOCAL."""

import ctypes
import sys


def main() -> None:
    library = ctypes.CDLL(sys.argv[1])
    roctx = ctypes.CDLL(sys.argv[2]) if len(sys.argv) > 2 else None
    memory = ctypes.c_void_p()
    assert library.hipMalloc(ctypes.byref(memory), 4096) == 0
    if roctx:
        roctx.roctxRangePushA(b"from python")
    assert library.run_all() == 0
    if roctx:
        roctx.roctxRangePop()


if __name__ == "__main__":
    main()

"""conda_env.py PREFIX SPEC...: installs conda-forge packages without needing conda."""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def create(prefix: str, specs: list[str]) -> None:
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(create(sys.argv[1], sys.argv[2:]))
    # rattler's threads sometimes crash the interpreter as it shuts down, after all is installed.
    os._exit(0)

"""Installs conda-forge packages into a folder, for tests/setup.sh."""

import argparse
import asyncio
import os

import rattler


async def install(folder, specs, platform):
    subdir = rattler.Subdir(platform) if platform else rattler.Subdir.current()
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        platforms=[subdir, "noarch"],
        virtual_packages=[] if platform else rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, folder, platform=subdir, show_progress=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("specs", nargs="+")
    parser.add_argument("--platform", help="such as win-64; default: this machine's")
    asyncio.run(install(**vars(parser.parse_args())))
    # rattler's threads crash a Python that is shutting down, about one time in eight.
    os._exit(0)

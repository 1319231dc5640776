"""Writes drover-VERSION.tar.gz and drover-VERSION.oci.tar, and prints the first one's path."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from tools.package.archive import compress, read_tree, tar
from tools.package.image import image_archive


def write_whole(path: Path, data: bytes) -> None:
    partial = path.with_name(f"{path.name}.partial")
    partial.write_bytes(data)
    partial.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.package", description=__doc__)
    parser.add_argument("package", type=Path, help="holds bin/drover and lib/")
    parser.add_argument("output", type=Path, help="the folder that gets the archives")
    args = parser.parse_args()
    epoch = os.environ.get("SOURCE_DATE_EPOCH") or "0"
    if not epoch.isdecimal():
        parser.error(f"SOURCE_DATE_EPOCH must be a number of seconds, not {epoch!r}")
    program = args.package / "bin/drover"
    if not program.is_file():
        parser.error(f"there is no {program}")
    version = subprocess.check_output([program, "--version"], text=True).split()[-1]

    args.output.mkdir(parents=True, exist_ok=True)
    image = args.output / f"drover-{version}.oci.tar"
    write_whole(image, image_archive(args.package, Path(sys.prefix), version, int(epoch)))
    print(f"==> The image is {image}", file=sys.stderr)
    tarball = args.output / f"drover-{version}.tar.gz"
    write_whole(tarball, compress(tar(read_tree(args.package, "drover"), int(epoch))))
    print(tarball)


if __name__ == "__main__":
    main()

"""Writes drover-VERSION.tar.gz and drover-VERSION.oci.tar, and prints the first one's path."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from tools.package.archive import compress, read_tree, tar
from tools.package.image import HOME, SYSTEM_PACKAGES, image_archive
from tools.package.notices import COMPILED_IN, Environment, UnknownOriginError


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

    environment = Environment(Path(sys.prefix))
    try:
        libraries = [f"lib/{path.name}" for path in args.package.glob("lib/*")]
        used = {*environment.owners(libraries), *COMPILED_IN}
        in_tarball = environment.notices(used, "drover")
        in_image = environment.notices({*used, *SYSTEM_PACKAGES}, HOME)
    except UnknownOriginError as error:
        parser.error(f"a licence is unknown: {error}")
    if bare := sorted(name for name in {*used, *SYSTEM_PACKAGES} if not environment.texts(name)):
        print(
            f"==> Conda's cache lacks the licence texts of {', '.join(bare)}, so they are only "
            "named in share/licenses/INDEX. Delete .dev/env and package again to get them.",
            file=sys.stderr,
        )

    args.output.mkdir(parents=True, exist_ok=True)
    image = args.output / f"drover-{version}.oci.tar"
    files = {**read_tree(args.package, HOME), **in_image}
    write_whole(image, image_archive(files, Path(sys.prefix), version, int(epoch)))
    print(f"==> The image is {image}", file=sys.stderr)
    tarball = args.output / f"drover-{version}.tar.gz"
    files = {**read_tree(args.package, "drover"), **in_tarball}
    write_whole(tarball, compress(tar(files, int(epoch))))
    print(tarball)


if __name__ == "__main__":
    main()

"""The licences of the conda packages that an archive redistributes."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from tools.package.archive import Tree, text_file

# Their headers or static objects are in the program, even where no file of theirs is beside it.
COMPILED_IN = [
    "cli11",
    "gcc_impl_linux-64",
    "kernel-headers_linux-64",
    "libboost-headers",
    "libgcc-devel_linux-64",
    "libstdcxx-devel_linux-64",
    "msgpack-c",
    "sysroot_linux-64",
    "xxhash",
    "zlib",
]
# GCC's packages have at most the exception to their licence, so the texts come from these.
GCC_LICENCE = "GPL-3.0-only WITH GCC-exception-3.1"
GCC_TEXTS = {"COPYING3": "binutils_impl_linux-64", "RUNTIME.LIBRARY.EXCEPTION": "gcc_impl_linux-64"}
HEADING = """\
Drover includes parts of these packages from conda-forge, whose recipes name their sources.
A package's notices are in the folder of its name, if it has one.

"""


class UnknownOriginError(Exception):
    pass


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    licence: str
    files: list[str]
    cache: Path | None  # Where conda unpacked it. `conda clean` deletes that.


class Environment:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._packages: dict[str, Package] = {}
        for path in sorted(folder.glob("conda-meta/*.json")):
            record = json.loads(path.read_bytes())
            cache = record.get("extracted_package_dir")
            self._packages[record["name"]] = Package(
                record["name"],
                record["version"],
                record.get("license") or "unknown",
                record["files"],
                Path(cache) if cache else None,
            )

    def owners(self, files: Iterable[str]) -> set[str]:
        """The packages that installed those files, whose paths are relative to the environment."""
        missing = set(files)
        found = [each for each in self._packages.values() if not missing.isdisjoint(each.files)]
        missing.difference_update(*(each.files for each in found))
        if missing:
            raise UnknownOriginError(f"no package in {self._folder} has {min(missing)}")
        return {each.name for each in found}

    def texts(self, name: str) -> Mapping[str, Path]:
        """Its notices that are on this machine, by the names that they get in an archive."""
        found = self._own_texts(name)
        if self._packages[name].licence == GCC_LICENCE:
            for text, lender in GCC_TEXTS.items():
                if path := self._own_texts(lender).get(text):
                    found.setdefault(text, path)
        return found

    def notices(self, names: Iterable[str], under: str) -> Tree:
        tree, index = {}, HEADING
        for name in sorted(names):
            if not (package := self._packages.get(name)):
                raise UnknownOriginError(f"{self._folder} has no package {name}")
            index += f"{name} {package.version}: {package.licence}\n"
            for text, path in self.texts(name).items():
                tree[f"{under}/share/licenses/{name}/{text}"] = text_file(path.read_bytes())
        return {**tree, f"{under}/share/licenses/INDEX": text_file(index)}

    def _own_texts(self, name: str) -> dict[str, Path]:
        if not (package := self._packages.get(name)):
            return {}
        installed = [self._folder / each for each in package.files if "share/licenses/" in each]
        found = {path.name: path for path in installed}
        if package.cache:
            folder = package.cache / "info/licenses"
            found |= {str(path.relative_to(folder)): path for path in folder.rglob("*")}
        return {text: path for text, path in found.items() if path.is_file()}

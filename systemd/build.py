"""Builds what a gateway runs: a tree of Loadveil and its locked libraries, alone or as Debian packages.

A tree needs only the system's Python, and works wherever it is put:

    bin/loadveil, bin/sim    the commands
    bin/deploy               makes this tree the installed version (controller/deploy.py)
    lib/                     Loadveil and the libraries
"""

import argparse
import hashlib
import itertools
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parent
PYPROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))
VERSION = PYPROJECT["project"]["version"]
LOCK = HERE / "requirements.txt"

PYTHON_OF_DEBIAN = {"12": "3.11", "13": "3.13"}
MACHINE_OF_ARCHITECTURE = {"arm64": "aarch64", "amd64": "x86_64"}
GLIBC_MINORS = range(17, 37)
"""Up to Debian 12's."""
PACKAGE_TREE = "opt/loadveil/package"
MOST_BYTES = 230_000_000
"""Leaves room within 250 MB for the bytecode that is made on the gateway."""

ONLY_FOR_SIM = {"defusedxml", "fastexcel", "jinja2", "joblib", "polars", "scikit-learn", "threadpoolctl", "tqdm"}
UNUSED_BY_THE_INTERPRETER = ("backports-strenum", "ml-dtypes", "protobuf", "tqdm")
"""LiteRT requires these for its converter and tools."""
NEVER_LOADED = ("bin", "**/tests", "Crypto/SelfTest", "ai_edge_litert/tools", "ai_edge_litert/*WebGpu*.so")

COMMANDS = {"loadveil": "controller.commands", "sim": "sim.commands", "deploy": "controller.deploy"}
LAUNCHER = """\
#!/usr/bin/python{python} -{flags}
import os
import sys

sys.path.append(os.path.join(os.path.dirname(os.path.dirname(os.path.realpath(__file__))), "lib"))
from {module} import main

sys.exit(main())
"""
CONTROL = """\
Package: loadveil
Version: {version}
Architecture: {architecture}
Maintainer: The Loadveil project
Installed-Size: {kib}
Depends: python{python}, libc6 (>= 2.36), libstdc++6, passwd, systemd, zlib1g
Recommends: ca-certificates
Section: misc
Priority: optional
Description: hides a home's load from its smart meter
 Loadveil reads the grid meter and steers the home battery, so that the utility's
 meter stops telling what happens inside.
"""


def write_lock() -> None:
    """One set of versions serves every gateway, so it is resolved for the oldest Python."""
    wanted = [each for each in PYPROJECT["project"]["dependencies"] if re.split(r"[^\w-]", each)[0] not in ONLY_FOR_SIM]
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--generate-hashes", "--only-binary=:all:", "--quiet"]
    command += ["--python-version=3.11", "--python-platform=aarch64-manylinux_2_36", "--no-header", "--no-annotate"]
    command += [f"--no-emit-package={name}" for name in UNUSED_BY_THE_INTERPRETER]
    pins = subprocess.run(command, input="\n".join(wanted), stdout=subprocess.PIPE, text=True, check=True).stdout
    LOCK.write_text("# What a gateway installs. `make lock` writes this file.\n" + pins.partition("\n#")[0])


def build_tree(tree: Path, python: str, machine: str) -> None:
    add_libraries(tree / "lib", python, machine)
    add_loadveil(tree, python)
    for path in (tree, *tree.rglob("*")):
        path.chmod(0o755 if path.is_dir() or path.parent == tree / "bin" else 0o644)


def add_libraries(lib: Path, python: str, machine: str) -> None:
    """Only wheels whose hashes are locked, so nothing is resolved and none of their code runs."""
    platforms = [f"manylinux_2_{minor}_{machine}" for minor in GLIBC_MINORS] + [f"manylinux2014_{machine}"]
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--root-user-action=ignore", f"--target={lib}"]
    command += [f"--requirement={LOCK}", "--require-hashes", "--no-deps", "--only-binary=:all:", "--no-compile"]
    subprocess.run([*command, f"--python-version={python}", *(f"--platform={tag}" for tag in platforms)], check=True)
    for path in sorted((path for pattern in NEVER_LOADED for path in lib.glob(pattern)), reverse=True):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def add_loadveil(tree: Path, python: str) -> None:
    for package in PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]:
        shutil.copytree(CHECKOUT / package, tree / "lib" / package, ignore=shutil.ignore_patterns("__pycache__"))
    (metadata := tree / "lib" / f"loadveil-{VERSION}.dist-info").mkdir()
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: loadveil\nVersion: {VERSION}\n")
    for path in (HERE / "loadveil.service", HERE / "alerts.yml", CHECKOUT / "NOTICE"):
        shutil.copy(path, tree)
    (tree / "bin").mkdir()
    shutil.copy(HERE / "uninstall.sh", tree / "bin" / "uninstall")
    for name, module in COMMANDS.items():
        # -I and -S keep the system's other libraries out. -B keeps bytecode out of the folder that dpkg owns.
        flags = "ISB" if name == "deploy" else "IS"
        (tree / "bin" / name).write_text(LAUNCHER.format(python=python, flags=flags, module=module))


def build_package(out: Path, debian: str, architecture: str) -> Path:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        build_tree(root / PACKAGE_TREE, PYTHON_OF_DEBIAN[debian], MACHINE_OF_ARCHITECTURE[architecture])
        return pack(root, out, f"{VERSION}+deb{debian}", PYTHON_OF_DEBIAN[debian], architecture)


def pack(root: Path, out: Path, version: str, python: str, architecture: str) -> Path:
    files = sorted(path for path in root.rglob("*") if path.is_file())
    size = sum(path.stat().st_blocks * 512 for path in root.rglob("*"))
    if size > MOST_BYTES:
        sys.exit(f"build.py: the package would take {size // 10**6} MB, and {MOST_BYTES // 10**6} are allowed")
    control = shutil.copytree(HERE / "debian", root / "DEBIAN")
    for path in (root, root / "opt", root / "opt/loadveil", control, *control.iterdir()):
        path.chmod(0o755)
    fields = CONTROL.format(version=version, architecture=architecture, kib=size // 1024, python=python)
    (control / "control").write_text(fields)
    sums = (f"{hashlib.md5(path.read_bytes()).hexdigest()}  {path.relative_to(root)}\n" for path in files)
    (control / "md5sums").write_text("".join(sums))
    out.mkdir(parents=True, exist_ok=True)
    package = out / f"loadveil_{version}_{architecture}.deb"
    subprocess.run(["dpkg-deb", "--root-owner-group", "-Zzstd", "--build", root, package], check=True)
    return package


def main() -> None:
    parser = argparse.ArgumentParser(description="Build what a gateway runs.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("lock", help="pin the newest libraries that pyproject.toml allows")
    commands.add_parser("tree", help="a tree for this machine and this Python").add_argument("folder", type=Path)
    deb = commands.add_parser("deb", help="Debian packages; by default all of them")
    deb.add_argument("--debian", nargs="+", choices=PYTHON_OF_DEBIAN, default=PYTHON_OF_DEBIAN)
    deb.add_argument("--arch", nargs="+", choices=MACHINE_OF_ARCHITECTURE, default=MACHINE_OF_ARCHITECTURE)
    deb.add_argument("--out", type=Path, default=CHECKOUT / "dist")
    args = parser.parse_args()
    try:
        if args.command == "lock":
            write_lock()
        elif args.command == "tree":
            build_tree(args.folder, "{}.{}".format(*sys.version_info), platform.machine())
        else:
            for debian, architecture in itertools.product(args.debian, args.arch):
                build_package(args.out, debian, architecture)
    except subprocess.CalledProcessError:
        sys.exit("build.py: stopped by the error above")


if __name__ == "__main__":
    main()

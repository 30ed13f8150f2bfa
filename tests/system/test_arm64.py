"""The arm64 packages on an emulated Cortex-A72, the processor of a Raspberry Pi 4."""

import os
import subprocess

import pytest

from controller.service.control import ask
from controller.service.state_dir import StateDir

pytestmark = pytest.mark.system

PROCESSOR = """\
processor\t: {}
Features\t: fp asimd evtstrm crc32 cpuid
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: 0xd08
CPU revision\t: 3

"""


@pytest.mark.parametrize(("debian", "python"), [(12, "python3.11"), (13, "python3.13")])
def test_it_starts_and_steers(
    debian, python, debian_root, package, program, start_plant, config_text, eventually, tmp_path
):
    root = debian_root(debian, "arm64", "--variant=extract", "--arch=arm64", "--include=python3,libstdc++6")
    if not (root / "lib").exists():
        (root / "lib").symlink_to("usr/lib")
    (root / "proc").mkdir(exist_ok=True)  # LiteRT would crash on the host's description of its processors.
    (root / "proc/cpuinfo").write_text("".join(map(PROCESSOR.format, range(os.cpu_count()))))
    subprocess.run(["dpkg-deb", "--extract", package(debian, "arm64"), tmp_path], check=True)
    config = config_text.replace(":502", ":1502") + '[service]\nstate_dir = "state"\n[status]\nenabled = false\n'
    (tmp_path / "config.toml").write_text(config)
    plant = start_plant(options=["--meter-port=15020", "--battery-port=15021"])

    def is_protected():
        """Without a warning, so by a decision that came in time. Under emulation the first may not."""
        assert service.poll() is None
        status = ask(StateDir(tmp_path / "state"))
        return status and status.protection == "full" and status.weights and not status.warnings and status

    emulated = [program("qemu-aarch64-static"), "-cpu", "cortex-a72", "-L", root, root / "usr/bin" / python, "-IS"]
    command = [tmp_path / "opt/loadveil/package/bin/loadveil", "run", "--config", tmp_path / "config.toml"]
    with subprocess.Popen([*emulated, *command]) as service:
        try:
            print(eventually(is_protected))
        finally:
            service.terminate()
    assert service.returncode == 0
    control = plant.control_since_last_asked()
    assert "steered" in control and control[-1] == "own control"
    assert plant.summary().endswith("Violations: none.")

import subprocess
from pathlib import Path

SYSTEMD = Path(__file__).parents[2] / "systemd"


def run(*words):
    return subprocess.run(words, capture_output=True, text=True)


def test_the_unit_is_valid_and_hardened(program, tmp_path):
    unit, analyze = tmp_path / "loadveil.service", program("systemd-analyze")
    text = (SYSTEMD / unit.name).read_text()
    unit.write_text(text.replace("/usr/local/bin/loadveil", program("true")))
    verified = run(analyze, "verify", "--recursive-errors=no", unit)
    assert verified.returncode == 0, verified.stderr
    assert run(analyze, "security", "--offline=true", "--threshold=20", unit).returncode == 0


def test_the_install_script_refuses_an_unknown_option_before_it_does_anything():
    outcome = run(SYSTEMD / "install.sh", "--uninstal")
    assert (outcome.returncode, "usage" in outcome.stderr) == (2, True)

import signal
import socket
import subprocess
import sys
import tomllib

import pytest

from firmware_bridge.bridge import Bridge
from firmware_bridge.profiles import BatteryProfile, MeterProfile, parse_profile
from sim.commands import main

FREE_PORTS = ["--meter-port", "0", "--battery-port", "0"]


@pytest.fixture(autouse=True)
def restore_sigterm():
    handler = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, handler)


def patient(kind, name):
    return parse_profile(kind, name, f'extends = "{name}"\nreply_timeout_s = 5')


@pytest.mark.parametrize("wiring", ["tcp", "pty"])
def test_the_printed_config_reaches_a_live_plant(wiring):
    options = ["--wiring", wiring, "--load-w", "700", "--lag-s", "600", "--duration-s", "120", *FREE_PORTS]
    code = "import sys, sim.commands; sys.exit(sim.commands.main())"
    with subprocess.Popen([sys.executable, "-c", code, "plant", *options], stdout=subprocess.PIPE, text=True) as plant:
        try:
            config = tomllib.loads("".join(iter(plant.stdout.readline, "Home: a constant 700 W\n")))
            assert "own control" in plant.stdout.readline()
            with Bridge() as bridge:
                meter = bridge.meter(patient(MeterProfile, config["meter"].pop("profile")), **config["meter"])
                battery = bridge.battery(patient(BatteryProfile, config["battery"].pop("profile")), **config["battery"])
                assert meter.read().power_w == 700
                battery.take_control()
                battery.command(9000)
        finally:
            plant.terminate()
        assert "Write requests: 1. Registers written to flash: 0. Violations: over-rating 1." in plant.stdout.read()
    assert plant.returncode == 0


def test_by_default_it_serves_the_example_configs_devices_and_a_labelled_synthetic_home(capsys):
    assert main(["plant", "--duration-s", "0", "--solar-kwp", "4", *FREE_PORTS]) == 0
    config, _, rest = capsys.readouterr().out.partition("Home: ")
    devices = {side: (table["profile"], table["unit_id"]) for side, table in tomllib.loads(config).items()}
    assert devices == {"meter": ("eastron-sdm630", 1), "battery": ("kostal-plenticore", 71)}
    assert rest.startswith("synthetic")


def test_a_cer_recording_a_local_profile_and_a_fault(shared_data, tmp_path, capsys):
    (tmp_path / "mine.toml").write_text('extends = "gavazzi-em340"')
    options = ["--meter-profile", str(tmp_path / "mine.toml"), "--fault", "dropped-frames:meter=0.2@0+60", *FREE_PORTS]
    assert main(["plant", str(shared_data / "homes/cer_layout.txt"), "--duration-s", "0.001", *options]) == 0
    output = capsys.readouterr().out
    assert "the first of 3" in output
    assert "own control, dropped-frames" in output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--battery-profile kostal", "did you mean 'kostal-plenticore'"),
        ("--load-w 5 --meter-profile mqtt", "--broker"),
        ("--fault powercut", "not one of"),
        ("--fault power-cut=3", "takes no amount"),
        ("--fault derating=50", "from 0 to 1"),
        ("--fault calibration:meter", "cannot be aimed"),
        ("--fault reboot@soon", "write a fault as"),
        ("--efficiency 90", "not between"),
        ("--lag-s nan", "not between"),
        ("--load-w 5 --solar-kwp 3", "one or the other"),
        ("--load-w 5 --meter-profile sml --battery-port 5020", "cannot share"),
        ("--load-w 5 --battery-profile sungrow-sh --battery-port 5020", "both unit 1"),
    ],
)
def test_bad_options_are_explained(options, message, capsys):
    with pytest.raises(SystemExit) as stop:
        sys.exit(main(["plant", "--duration-s", "0", *options.split()]))
    assert stop.value.code == 2
    assert message in capsys.readouterr().err


def test_a_port_in_use_is_named(capsys):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        assert main(["plant", "--load-w", "5", "--meter-port", "0", "--battery-port", str(port)]) == 1
    assert f"port {port} is in use" in capsys.readouterr().err


def test_a_profile_written_from_nothing_is_served(tmp_path, capsys):
    text = (
        'kind = "meter"\ntitle = "Mine"\nprotocol = "http"\nfields.w = {get = "/now", path = "w"}\nread.power_w = "w"'
    )
    (tmp_path / "mine.toml").write_text(text)
    main(["plant", "--duration-s", "0", "--load-w", "5", "--meter-profile", str(tmp_path / "mine.toml"), *FREE_PORTS])
    assert 'url = "http://127.0.0.1:' in capsys.readouterr().out

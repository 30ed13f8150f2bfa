"""`loadveil run`, Mosquitto and a real Home Assistant."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

import pytest

pytestmark = pytest.mark.system

HERE = Path(__file__).parent
PYTHON = HERE.parents[1] / "build/home-assistant/bin/python"
LOADVEIL = [sys.executable, "-c", "import sys; from controller.commands import main; sys.exit(main())"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_the_entities_appear_pause_works_and_they_go_unavailable(
    program, start_plant, config_text, eventually, tmp_path
):
    assert PYTHON.exists(), "run `make test-home-assistant`"
    broker, meter, battery = free_port(), free_port(), free_port()
    plant = start_plant(options=[f"--meter-port={meter}", f"--battery-port={battery}"])
    config = config_text.replace(":5020", f":{meter}").replace(":5021", f":{battery}")
    config += f'[service]\nstate_dir = "state"\n[status]\nenabled = false\n[mqtt]\nurl = "mqtt://127.0.0.1:{broker}"\n'

    with ExitStack() as stack:

        def start(*words, **options):
            process = stack.enter_context(subprocess.Popen(list(map(str, words)), text=True, **options))
            stack.callback(process.kill)
            return process

        def start_service(more=""):
            (tmp_path / "config.toml").write_text(config + more)
            return start(*LOADVEIL, "run", "--config", tmp_path / "config.toml")

        def states(*call):
            print(json.dumps(call), file=assistant.stdin, flush=True)
            return json.loads(assistant.stdout.readline())

        mosquitto = start(program("mosquitto"), "-p", broker, stderr=subprocess.PIPE)
        assert any(line.endswith(" running\n") for line in mosquitto.stderr)
        log = stack.enter_context((tmp_path / "assistant.log").open("w"))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
        assistant = start(PYTHON, "-I", HERE / "home_assistant.py", tmp_path, broker, free_port(), **pipes)
        assert states() == {}

        service = start_service()
        steering = {
            "device Loadveil": version("loadveil"),
            "switch.loadveil_pause": "off",
            "sensor.loadveil_mode": "steering",
            "binary_sensor.loadveil_problem": "off",
            "sensor.loadveil_fault": "no fault",
            "sensor.loadveil_version": version("loadveil"),
            "sensor.loadveil_policy": "smooth",
        }
        unavailable = dict.fromkeys(steering, "unavailable") | {"device Loadveil": version("loadveil")}
        eventually(lambda: states() == steering)
        assert plant.control_since_last_asked()[-1] == "steered"

        states("switch.turn_on", "switch.loadveil_pause")
        eventually(lambda: states() == steering | {"switch.loadveil_pause": "on", "sensor.loadveil_mode": "paused"})
        assert plant.control_since_last_asked()[-1] == "own control"
        states("switch.turn_off", "switch.loadveil_pause")
        eventually(lambda: states() == steering)

        service.kill()  # Only the broker's last will can tell of this.
        eventually(lambda: states() == unavailable)

        service = start_service("publish_readings = true\n")
        eventually(lambda: states().get("sensor.loadveil_home_load") in map(str, range(850, 1000)))
        shown = states()
        assert len(shown) == len(steering) + 6 and not {"unknown", "unavailable"} & set(shown.values())
        service.terminate()
        service.wait()

        service = start_service()
        eventually(lambda: states() == steering)
        service.terminate()
        eventually(lambda: states() == unavailable)
    assert [line for line in (tmp_path / "assistant.log").read_text().splitlines() if "mqtt" in line.lower()] == []

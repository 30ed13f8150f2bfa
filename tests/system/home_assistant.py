"""Runs Home Assistant's core and its MQTT integration, under Home Assistant's own Python.

The broker is added by the dialog that a user would fill in. Then each line of input is a JSON list: empty, or a
service and an entity to call it on. Each is answered with every entity's state and the device's version.
"""

import asyncio
import json
import logging
import sys
from pathlib import Path

from homeassistant import auth, bootstrap, config_entries, core, core_config, loader
from homeassistant.helpers import device_registry
from homeassistant.setup import async_setup_component


async def main(folder, broker_port, http_port):
    Path(folder, "configuration.yaml").touch()
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    config = {"http": {"server_host": "127.0.0.1", "server_port": http_port}}
    hass.config_entries = config_entries.ConfigEntries(hass, config)
    assert await bootstrap.async_load_base_functionality(hass)
    await core_config.async_process_ha_core_config(hass, {})
    hass.auth = await auth.auth_manager_from_config(hass, [], [])
    for domain in ("homeassistant", "http"):
        assert await async_setup_component(hass, domain, config)
    await hass.async_start()
    flow = await hass.config_entries.flow.async_init("mqtt", context={"source": "user"})
    answers = {"broker": "127.0.0.1", "port": broker_port}
    answers["other_settings"] = {"set_client_cert": False, "set_ca_cert": "off"}
    flow = await hass.config_entries.flow.async_configure(flow["flow_id"], answers)
    assert flow["type"] == "create_entry", flow

    while line := await asyncio.to_thread(sys.stdin.readline):
        if call := json.loads(line):
            await hass.services.async_call(*call[0].split("."), {"entity_id": call[1]}, blocking=True)
        states = {state.entity_id: state.state for state in hass.states.async_all()}
        devices = device_registry.async_entries_for_config_entry(
            device_registry.async_get(hass), flow["result"].entry_id
        )
        print(json.dumps(states | {f"device {each.name}": each.sw_version for each in devices}), flush=True)
    await hass.async_stop()


logging.basicConfig(level=logging.WARNING)
asyncio.run(main(sys.argv[1], *map(int, sys.argv[2:])))

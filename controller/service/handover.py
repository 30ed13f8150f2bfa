"""Taking the battery, and giving it back.

- The hand-back record is on disk before the first write to the battery.
- It stays, unchanged, until the battery confirms that it is back under its own control.
- It is all that a hand-back needs: no config, no database and no profile file.
"""

from contextlib import suppress
from typing import Self

from pydantic import BaseModel, ConfigDict, Field

from controller.config.devices import BatterySection
from controller.errors import RunError
from controller.service.state_dir import StateDir
from firmware_bridge.address import with_login_of
from firmware_bridge.bridge import Bridge
from firmware_bridge.devices import Battery, Settings
from firmware_bridge.profiles import BatteryProfile, parse_profile

PENDING_FILE = "hand-back.json"
DONE_FILE = "handed-back.json"
"""The last record, kept because renaming it back works on a full disk and spares an SD card."""


class HandBackRecord(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    profile_name: str
    profile_text: str
    url: str = Field(repr=False)
    """With its login, which a hand-back needs."""
    unit_id: int | None
    owner_settings: dict[str, float | str]

    @classmethod
    def of(cls, section: BatterySection, owner_settings: Settings) -> Self:
        return cls(
            profile_name=section.profile.name,
            profile_text=section.profile.text,
            url=section.url,
            unit_id=section.unit_id,
            owner_settings=dict(owner_settings),
        )

    def open(self, bridge: Bridge) -> Battery:
        return bridge.battery(
            parse_profile(BatteryProfile, self.profile_name, self.profile_text), self.url, self.unit_id
        )


class ControlHandover:
    """For the holder of the owner lock. `section` is the configured battery, or None if the config is unusable."""

    def __init__(self, state: StateDir, bridge: Bridge, section: BatterySection | None) -> None:
        self._state = state
        self._bridge = bridge
        self._section = section
        self._taken: tuple[Battery, Settings] | None = None
        self.release_pending = (state.path / PENDING_FILE).exists()
        """Whether the battery may still be under our control."""

    def take(self, battery: Battery) -> None:
        """Take control of the configured battery. If this fails part way, a hand-back is pending."""
        if self.release_pending or self._section is None:
            raise RunError("the battery cannot be taken before it has been handed back: run `loadveil release`")
        settings = battery.owner_settings()
        self._file(HandBackRecord.of(self._section, settings).model_dump_json(indent=2).encode())
        self._taken, self.release_pending = (battery, settings), True
        battery.take_control()

    def hand_back(self, url: str | None = None) -> None:
        """Give the battery back, if that is pending. `url` is where it is now, if it has moved since it was taken."""
        if not self.release_pending:
            return
        try:
            battery, settings = self._taken or self._recorded(url)
            is_whole = True
        except (ValueError, OSError) as error:
            if self._section is None:
                raise RunError(
                    f"{self._state.path / PENDING_FILE} is unreadable and so is the config: "
                    "reset the battery in its own app"
                ) from error
            battery, settings, is_whole = HandBackRecord.of(self._section, {}).open(self._bridge), {}, False
        battery.hand_back(settings)
        self._taken, self.release_pending = None, False
        with suppress(OSError):  # On a failed disk the record stays, and the next start hands back once more.
            if is_whole:
                self._state.rename(PENDING_FILE, DONE_FILE)
            else:
                self._state.set_aside(PENDING_FILE)

    def _recorded(self, url: str | None) -> tuple[Battery, Settings]:
        record = HandBackRecord.model_validate_json((self._state.path / PENDING_FILE).read_bytes())
        if url:
            record = record.model_copy(update={"url": with_login_of(url, record.url)})
        return record.open(self._bridge), record.owner_settings

    def _file(self, record: bytes) -> None:
        settled = self._state.path / DONE_FILE
        if settled.exists() and settled.read_bytes() == record:
            self._state.rename(DONE_FILE, PENDING_FILE)
        else:
            self._state.write(PENDING_FILE, record)

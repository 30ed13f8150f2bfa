"""The gateway's one config file: `load_config` reads it, and lists every mistake in it at once."""

from controller.config.loader import DEFAULT_PATH, ConfigError, Mistake, load_config, parse_config
from controller.config.schema import Config

__all__ = ["DEFAULT_PATH", "Config", "ConfigError", "Mistake", "load_config", "parse_config"]

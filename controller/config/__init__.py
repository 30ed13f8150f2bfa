"""The gateway's one config file: `load_config` reads it, and lists every mistake in it at once."""

from controller.config.loader import ConfigError, Mistake, load_config, parse_config
from controller.config.schema import Config

__all__ = ["Config", "ConfigError", "Mistake", "load_config", "parse_config"]

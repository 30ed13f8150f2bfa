"""How much the readers take. Each limit is well above any real export, and is checked before the work it bounds."""

MAX_FILE_BYTES = 2 * 2**30
"""After unpacking."""
MAX_EXPANSION = 200
"""Unpacked size over packed size. Meter data reaches about 30."""
ALWAYS_UNPACKED_BYTES = 32 * 2**20
"""Up to this size, any expansion is harmless."""
MAX_ARCHIVE_MEMBERS = 20_000
MAX_METERS = 100_000
"""In one table."""
MAX_LABELS = 500
"""Kinds of row in one table."""
MAX_COLUMNS = 20_000
MAX_CELLS = 300_000_000
MAX_XML_BYTES = 200 * 2**20

MAX_SILENCE_YEARS = 10
"""Between two readings of one home."""
MAX_STEP_S = 3600
MAX_HOME_INTERVALS = 100_000_000
MAX_INTERVALS = 500_000_000
MAX_POWER_KW = 20_000.0

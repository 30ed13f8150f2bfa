from pathlib import Path

import pytest

from controller.commands import COMMANDS
from controller.field.reference import pages

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("name", ["config.md", "profiles.md"])
def test_a_generated_page_is_current(name):
    assert (DOCS / name).read_text("utf-8") == pages()[name], "run `python -m controller.field.reference docs`"


def test_the_field_guide_names_every_command():
    guide = (DOCS / "field-guide.md").read_text("utf-8")
    assert [name for name in COMMANDS if f"loadveil {name}" not in guide] == []

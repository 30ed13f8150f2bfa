"""Templates to a file. Everything is escaped, so text from a user's file stays text."""

import re
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from zoneinfo import ZoneInfo

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from sim.audit import findings
from sim.output import replacing
from sim.recordings.recording import Dataset, duration_text
from sim.report import wording


def write_page(path: Path, template: str, dataset: Dataset, aggregate_only: bool, **context: object) -> None:
    page = render_page(template, dataset, aggregate_only, **context)
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))


def render_page(template: str, dataset: Dataset, aggregate_only: bool, **context: object) -> str:
    """The status page's folder has the chart module and the theme, which the reports share."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader("sim.report"), PackageLoader("controller.status", "page")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters.update(percent=wording.percent, duration=duration_text, sentence=_sentence, options=_options)
    environment.globals.update(wording=wording, auditing=findings, version=version("loadveil"))
    return environment.get_template(template).render(
        data=dataset.summary(), period=_period(dataset), aggregate_only=aggregate_only, **context
    )


def _period(dataset: Dataset) -> str:
    """The first and last day that have readings, on the homes' own clocks."""
    days = [
        datetime.fromtimestamp(time_s, ZoneInfo(home.timezone)).date()
        for home in dataset.homes
        for time_s in (home.start_s, home.end_s - 1)
    ]
    return " to ".join(f"{day.day} {day:%b %Y}" for day in sorted({min(days), max(days)}))


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def _options(text: str) -> Markup:
    """Keeps each of a command's options on one line."""
    return Markup(re.sub(r"--[a-z-]+", r'<code class="option">\g<0></code>', escape(text)))

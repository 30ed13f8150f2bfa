"""Templates to a file. Everything is escaped, so text from a user's file stays text."""

from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from sim.output import replacing
from sim.recordings.dataset import Dataset, duration_text
from sim.report.wording import percent, verdict_tone


def write_page(path: Path, template: str, dataset: Dataset, aggregate_only: bool, **context: object) -> None:
    environment = Environment(
        loader=PackageLoader("sim.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters.update(percent=percent, duration=duration_text, tone=verdict_tone)
    page = environment.get_template(template).render(
        data=dataset.summary(), aggregate_only=aggregate_only, version=version("loadveil"), **context
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))

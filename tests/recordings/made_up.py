"""A made-up home whose every flow is known, written out in any layout."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

VIEWS = {
    "wh": lambda flow: 1000 * flow.kwh,
    "kw": lambda flow: flow.kwh * 60 / flow.minutes,
    "w": lambda flow: flow.kwh * 60_000 / flow.minutes,
    "neg": lambda flow: 0.0 - flow.kwh,
    "after": lambda flow: 4321 + flow.kwh.cumsum(),
    "before": lambda flow: 4321 + flow.kwh.cumsum() - flow.kwh,
    "today": lambda flow: np.concatenate([day.cumsum() - day for day in flow.kwh.reshape(-1, 1440 // flow.minutes)]),
    "day": lambda flow: np.where((flow.hour >= 7) & (flow.hour < 22), flow.kwh, 0),
    "night": lambda flow: np.where((flow.hour >= 7) & (flow.hour < 22), 0, flow.kwh),
    "blank": lambda flow: np.where(flow.kwh == 0, np.nan, flow.kwh),
    "half": lambda flow: flow.kwh / 2,
    "quarter": lambda flow: flow.kwh / 4,
    "hourly": lambda flow: np.where(flow.hour % 1, np.nan, np.convolve(flow.kwh, np.ones(4))[3:]),
}


@dataclass(frozen=True)
class Flow:
    """In a row's template, `{imp.after.wh}` is the import register in Wh at the interval's end."""

    kwh: np.ndarray
    minutes: int
    hour: np.ndarray
    row: int = 0
    comma: bool = False

    def __getattr__(self, view):
        return replace(self, kwh=VIEWS[view](self))

    def __format__(self, spec):
        text = "" if np.isnan(self.kwh[self.row]) else format(round(self.kwh[self.row], 6), spec or ".10g")
        return text.translate(str.maketrans(",.", ".,")) if self.comma else text


class Home:
    """`kind` is `plain`, `solar` or `battery`."""

    def __init__(self, kind="plain", minutes=15, zone="UTC", first_day="2025-06-17", days=3, seed=0):
        first = datetime.fromisoformat(first_day).replace(tzinfo=ZoneInfo(zone))
        edges_s = range(int(first.timestamp()), int((first + timedelta(days)).timestamp()) + 1, 60 * minutes)
        self.edges = [datetime.fromtimestamp(at_s, ZoneInfo(zone)) for at_s in edges_s]
        rng, hour = np.random.default_rng(seed), np.array([at.hour + at.minute / 60 for at in self.edges[:-1]])
        use_kw = 0.2 + rng.exponential(0.3, len(hour)) * (1 + 2 * (hour >= 17))
        pv_kw = 3.5 * np.sin((hour - 6) / 14 * np.pi).clip(0) * (hour > 6) * rng.uniform(0.6, 1, len(hour))
        use, pv = ((kw * minutes / 60).round(3) for kw in (use_kw, pv_kw * (kind != "plain")))
        stored = [2.0]
        for surplus in (pv - use) * (kind == "battery"):
            stored.append(np.clip(stored[-1] + surplus, 0, 5))
        bat = np.diff(stored).round(3)
        grid = (use - pv + bat).round(3)
        flows = {"use": use, "pv": pv, "net": use - pv, "grid": grid, "imp": grid.clip(0), "exp": (-grid).clip(0)}
        flows |= {"bat": bat, "chg": bat.clip(0), "dis": (-bat).clip(0), "soc": np.round(stored[1:], 2) * 20}
        flows |= {"own": np.minimum(use, pv), "temp": (15 + 6 * np.sin((hour - 9) / 12 * np.pi)).round(1)}
        self.flows = {name: Flow(kwh + 0.0, minutes, hour) for name, kwh in flows.items()}

    def rows(self, template, comma=False):
        lines = []
        for row, (start, end) in enumerate(zip(self.edges, self.edges[1:], strict=False)):
            used = {name: replace(flow, row=row, comma=comma) for name, flow in self.flows.items() if name in template}
            times = {"start": start, "end": end, "last": end - timedelta(seconds=1), "utc": start.astimezone(UTC)}
            number = sum(at.date() == start.date() for at in self.edges[max(row - 300, 0) : row + 1])
            unix = {"unix": int(start.timestamp()), "unix_end": int(end.timestamp())}
            line = template.format(**used, **times, **unix, number=number, row=row)
            lines.append(re.sub(r"(:\d\d(?:\.0+)? ?[-+]\d\d)(\d\d)\b", r"\1:\2", line))
        return lines

    def is_read_as(self, homes, load="net"):
        """Interval by interval. A register cannot give the first or the last."""
        name, *views = load.split(".")
        expected = self.flows[name]
        for view in views:
            expected = getattr(expected, view)
        by_time = dict(zip((at.timestamp() for at in self.edges), expected.kwh, strict=False))
        found = homes[0].load_kwh
        wanted = [by_time.get(at_s, np.nan) for at_s in homes[0].times_s]
        return len(homes) == 1 and len(found) >= len(by_time) - 1 and np.allclose(found, wanted, atol=2e-3)


def written(export):
    """The home of an entry in `exports.toml`, and its file's lines."""
    home = Home(
        export.get("home", "plain"), export.get("minutes", 15), export["zone"], export.get("from", "2025-06-17")
    )
    lines, comma = [], export.get("comma", False)
    for part in export["text"].strip("\n").split("\n--\n"):
        head = [line for line in part.split("\n") if "{" not in line]
        template = "\n".join(line for line in part.split("\n") if "{" in line)
        if "[[" in template:  # A row a day: what stands in double brackets comes once for each interval.
            before, each, after = re.split(r"\[\[|\]\]", template.split("\n")[-1])
            firsts, cells = home.rows(before), home.rows(each, comma)
            if "\n" in template:
                title, name, end = re.split(r"\[\[|\]\]", template.split("\n")[0])
                head.append(title + "".join(home.rows(name)[: len(cells) // 3]) + end)
            days = {
                first: "".join(cell for at, cell in zip(firsts, cells, strict=True) if at == first) for first in firsts
            }
            lines += head + [first + day + after for first, day in days.items()]
        else:
            lines += head + (home.rows(template, comma)[:: -1 if export.get("newest_first") else 1] if template else [])
    return home, "\n".join(lines).replace("<br>", "\n").split("\n")

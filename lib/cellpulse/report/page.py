"""Puts the sections into one page that needs no network."""

import json
from importlib.resources import files

import jinja2
from markupsafe import Markup

from cellpulse import __version__
from cellpulse.report.anomalies import anomalies_section
from cellpulse.report.areas import areas_section
from cellpulse.report.behaviour import behaviour_section
from cellpulse.report.commuting import commuting_section
from cellpulse.report.coverage import coverage_section
from cellpulse.report.maps import BORDERS, Atlas
from cellpulse.report.parts import Chart
from cellpulse.report.places import places_section
from cellpulse.report.published import Published

_STEPS = ("ingest", "features", "segments", "places", "zones", "gravity", "areas", "anomalies")


def render(public: Published) -> bytes:
    atlas = Atlas(layer[1] if (layer := public.layer("zones")) else None)
    sections = [
        coverage_section(public),
        behaviour_section(public, atlas),
        places_section(public, atlas),
        commuting_section(public, atlas),
        areas_section(public, atlas),
        anomalies_section(public),
    ]
    charts = [part for section in sections for part in section.parts if isinstance(part, Chart)]
    data = {
        "charts": [{"data": chart.traces, "layout": chart.layout} for chart in charts],
        "shared": {BORDERS: atlas.borders()},
    }
    steps = {name: about for name in _STEPS if (about := public.about(name))}
    own = files(__package__)
    template = jinja2.Template(
        own.joinpath("page.html").read_text(encoding="utf-8"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return template.render(
        version=__version__,
        sections=sections,
        steps=steps,
        periods=sorted({tuple(about["period"]) for about in steps.values() if about["period"]}),
        rules=next(iter(steps.values()), {}).get("settings", {}),
        # With no "<", no text can end the script that holds it.
        data=Markup(json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")),
        style=Markup(own.joinpath("page.css").read_text(encoding="utf-8")),
        plotly=Markup(files("plotly").joinpath("package_data", "plotly.min.js").read_text(encoding="utf-8")),
        script=Markup(own.joinpath("page.js").read_text(encoding="utf-8")),
    ).encode()

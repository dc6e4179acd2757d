"""The command line. It imports the rest only when a command runs, so that --help is instant."""

import sys
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any

import click

from cellpulse import __version__

Decorator = Callable[[Any], Any]
_PATH_LISTS = ("--events", "--cells", "--flows", "--activity")


class _Command(click.Command):
    """Lets --events and its like take several paths, as a shell's glob gives them."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        option = None
        for word in args:
            if word.startswith("-"):
                option = word.partition("=")[0]
            elif option in _PATH_LISTS and spread[-1] != option:
                spread.append(option)
            spread.append(word)
        return super().parse_args(ctx, spread)


def _setting(flag: str, key: str, metavar: str, text: str) -> Decorator:
    """A flag that stands for --set key=value."""
    return click.option(flag, key.replace(".", "__"), metavar=metavar, help=text)


def _paths(flag: str, text: str, *, required: bool = False) -> Decorator:
    return click.option(flag, multiple=True, required=required, metavar="PATH...", help=text)


def _zones(*, required: bool) -> Decorator:
    text = "Polygons with a zone id: GeoJSON, GeoPackage or a shapefile."
    return click.option("--zones", "polygons", metavar="PATH", required=required, help=text)


_TIMEZONE = _setting("--timezone", "calendar.timezone", "ZONE", "Where the subscribers live, such as Europe/Lisbon.")
_POIS = click.option("--pois", metavar="PATH", help="An .osm.pbf or .osm map, or a table of lat, lon and category.")
_ANOMALY_MODEL = click.option("--model", metavar="DIR", help="Go on from the restricted/anomaly_model of a run.")
_INPUT = [
    _paths("--events", "Event files, folders or globs: CSV or Parquet."),
    _paths("--cells", "The cell table: cell, lat, lon."),
    _TIMEZONE,
    _setting("--pseudonym-key", "pseudonyms.key_file", "FILE", "Rename both parties with the secret in this file."),
]
_RESULTS = click.option("--results", metavar="NAME", help="Keep these results apart, in DIR/results/NAME.")
_ANALYSIS = [
    _setting("--from", "analysis.from", "YYYY-MM-DD", "The first local day to analyse."),
    _setting("--to", "analysis.to", "YYYY-MM-DD", "The last local day, included."),
    _setting("--sample", "analysis.sample", "SHARE", "Analyse this share of users, such as 0.1."),
    _setting("--seed", "analysis.seed", "N", "The seed of the sample."),
    _RESULTS,
]
_SIMULATION = [
    _setting("--users", "simulate.users", "N", "How many people."),
    _setting("--masts", "simulate.masts", "N", "How many three-sector masts."),
    _setting("--days", "simulate.days", "N", "How many days."),
    _setting("--seed", "simulate.seed", "N", "The seed of the country."),
]


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="cellpulse")
def main() -> None:
    """Behaviour, commuting, land use and anomalies from mobile-phone call detail records."""


def _command(options: Sequence[Decorator], default_out: str | None = None) -> Decorator:
    where: dict[str, Any] = {"default": default_out, "show_default": True} if default_out else {"required": True}
    common = [
        click.option("--out", metavar="DIR", help="The workspace folder.", **where),
        click.option("--config", multiple=True, metavar="FILE", help="Settings in TOML; may be repeated."),
        click.option("--set", "assignments", multiple=True, metavar="SECTION.KEY=VALUE", help="One setting."),
    ]

    def decorate(function: Any) -> Any:
        for option in reversed([*options, *common]):
            function = option(function)
        return main.command(cls=_Command)(function)

    return decorate


def _execute(step: Callable[..., Iterable[str]], options: dict[str, Any]) -> None:
    from cellpulse.launch import launch

    flags = {name.replace("__", "."): value for name, value in options.items() if "__" in name and value is not None}
    sys.exit(launch(step, options["out"], options.get("results"), options["config"], options["assignments"], flags))


@_command(_SIMULATION, default_out="out/demo")
def demo(**options: Any) -> None:
    """Simulate a small country, then run everything on it."""
    from cellpulse import pipeline

    _execute(pipeline.demo, options)


@_command([*_INPUT, _zones(required=False), _POIS, *_ANALYSIS])
def run(events: Sequence[str], cells: Sequence[str], polygons: str | None, pois: str | None, **options: Any) -> None:
    """Ingest the files, then do every step that they allow."""
    _require_input(events, cells)
    from cellpulse import pipeline

    _execute(lambda workspace, settings: pipeline.run(workspace, settings, events, cells, polygons, pois), options)


@_command(_INPUT)
def ingest(events: Sequence[str], cells: Sequence[str], **options: Any) -> None:
    """Check events and cells, and add them to the workspace."""
    _require_input(events, cells)
    from cellpulse.ingest import step

    _execute(lambda workspace, settings: step.ingest(workspace, settings, events, cells).lines(), options)


@_command(_ANALYSIS)
def features(**options: Any) -> None:
    """Describe each subscriber by 50 features."""
    from cellpulse.behaviour import step

    _execute(step.features, options)


@_command([click.option("--model", metavar="FILE", help="Apply the segment_model.json of an earlier run."), *_ANALYSIS])
def segments(model: str | None, **options: Any) -> None:
    """Correlate and compress the features, and group people into segments."""
    from cellpulse.behaviour import step

    _execute(lambda workspace, settings: step.segments(workspace, settings, model), options)


@_command(_ANALYSIS)
def places(**options: Any) -> None:
    """Find each person's home, workplace and other places."""
    from cellpulse.places import step

    _execute(step.places, options)


@_command([_zones(required=True), *_ANALYSIS])
def zones(polygons: str, **options: Any) -> None:
    """Count homes, workplaces and commuters by zone, and fit gravity models."""
    from cellpulse.zones import step

    _execute(lambda workspace, settings: step.zones(workspace, settings, polygons), options)


@_command([_paths("--flows", "A table of origin, destination and commuters.", required=True), _zones(required=True)])
def gravity(flows: Sequence[str], polygons: str, **options: Any) -> None:
    """Fit the gravity models to a flow table of your own."""
    from cellpulse.zones import step

    _execute(lambda workspace, settings: step.gravity(workspace, settings, flows, polygons), options)


@_command(
    [
        _POIS,
        click.option("--categories", metavar="FILE", help="Your own mapping of tags to activities."),
        _paths("--activity", "Activity summed by cell and time, in place of the workspace's events."),
        _paths("--cells", "With --activity: its cell table."),
        click.option("--zones", "polygons", metavar="PATH", help="With --activity: its polygons."),
        _TIMEZONE,
        *_ANALYSIS,
    ]
)
def areas(pois: str | None, categories: str | None, **options: Any) -> None:
    """Find land-use profiles, their rhythms and their exceptional days."""
    activity, cells, polygons = (options[name] for name in ("activity", "cells", "polygons"))
    if not activity and (cells or polygons or not pois):
        raise click.UsageError("Give --pois PATH. --cells and --zones go with --activity.")
    from cellpulse.areas import step

    summed = step.SummedInput(activity, cells, polygons) if activity else None
    _execute(lambda workspace, settings: step.areas(workspace, settings, pois, categories, summed), options)


@_command([_ANOMALY_MODEL, *_ANALYSIS])
def anomalies(model: str | None, **options: Any) -> None:
    """Flag unusual calls and days, and find calling patterns."""
    from cellpulse.anomalies import step

    _execute(lambda workspace, settings: step.anomalies(workspace, settings, model), options)


@_command(
    [
        click.option("--events", "folder", metavar="DIR", help="A folder that new event files arrive in."),
        click.option("--kafka", metavar="HOST:PORT", help="The Kafka servers of --topic and --flags-topic."),
        click.option("--topic", metavar="NAME", help="Read events from this topic, in place of --events."),
        click.option("--flags-topic", metavar="NAME", help="Send flags to this topic, in place of Parquet files."),
        *_INPUT[2:],
        _ANOMALY_MODEL,
        click.option("--drain", is_flag=True, help="Stop when all that has arrived is scored."),
        click.option("--close-days", is_flag=True, help="As --drain, and then score the days that are still open."),
    ]
)
def stream(folder: str | None, kafka: str | None, topic: str | None, flags_topic: str | None, **options: Any) -> None:
    """Flag unusual calls and days as events arrive."""
    if bool(folder) == bool(topic) or bool(kafka) != bool(topic or flags_topic):
        raise click.UsageError("Give --events DIR or --topic NAME. --topic and --flags-topic go with --kafka.")
    from cellpulse.stream import step
    from cellpulse.stream.sources import Kafka

    source, sink = (Kafka(str(kafka), name) if name else None for name in (topic, flags_topic))
    close = options["close_days"]
    wanted = step.StreamOptions(source or str(folder), options["model"], sink, options["drain"] or close, close)
    _execute(lambda workspace, settings: step.stream(workspace, settings, wanted), options)


@_command([click.option("--survey", metavar="PATH", help="A time-use survey: hour_of_week, home, work."), _RESULTS])
def report(survey: str | None, **options: Any) -> None:
    """Draw every published result in one HTML file."""
    from cellpulse.report import step

    _execute(lambda workspace, settings: step.report(workspace, settings, survey), options)


@_command([*_ANALYSIS[:2], _RESULTS])
def check(**options: Any) -> None:
    """Fail if the last day's data looks incomplete."""
    from cellpulse.ingest import quality_step

    _execute(quality_step.check, options)


@_command(
    [
        click.option(
            "--before", type=click.DateTime(["%Y-%m-%d"]), metavar="YYYY-MM-DD", help="The first day to keep."
        ),
        click.option("--keep-days", type=click.IntRange(1), metavar="N", help="Or how many, up to the store's last."),
    ]
)
def expire(before: datetime | None, keep_days: int | None, **options: Any) -> None:
    """Drop old days, and the tables of individuals that were made from them."""
    if bool(before) == bool(keep_days):
        raise click.UsageError("Give either --before or --keep-days.")
    from cellpulse.upkeep import expire as step

    keep = before.date() if before else int(keep_days or 0)
    _execute(lambda workspace, settings: step.expire(workspace, settings, keep), options)


@_command(
    [
        click.option("--user", "users", multiple=True, required=True, metavar="ID", help="May be repeated."),
        _setting("--pseudonym-key", "pseudonyms.key_file", "FILE", "The workspace's key, if it has one."),
    ]
)
def erase(users: Sequence[str], **options: Any) -> None:
    """Remove a subscriber from the workspace for good."""
    from cellpulse.upkeep import erase as step

    _execute(lambda workspace, settings: step.erase(workspace, settings, users), options)


@_command([*_SIMULATION, _zones(required=False)])
def simulate(polygons: str | None, **options: Any) -> None:
    """Write a seeded country's events and cells, with their truth."""
    from cellpulse.simulate import step

    _execute(lambda workspace, settings: step.simulate(workspace, settings, polygons), options)


def _require_input(events: Sequence[str], cells: Sequence[str]) -> None:
    if not events and not cells:
        raise click.UsageError("Give --events PATH, --cells PATH or both.")


def job(command: str) -> None:
    """Run one command with this process's arguments: the whole of a spark-submit script."""
    main.commands[command].main(prog_name=f"spark-submit jobs/{command}.py")

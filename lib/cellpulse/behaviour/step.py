"""The `features` and `segments` steps."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from pydantic import ValidationError

from cellpulse.behaviour.catalogue import FEATURES
from cellpulse.behaviour.correlation import correlations
from cellpulse.behaviour.model import SegmentModel
from cellpulse.behaviour.summaries import compression, importance, segment_means
from cellpulse.behaviour.transforms import assign_segments, draw_sample, fit_sample, user_features
from cellpulse.errors import InputError
from cellpulse.files import Location
from cellpulse.public.density import density_grid, square_km
from cellpulse.public.gate import SUBSCRIBERS, Figures, resting_on, screen
from cellpulse.settings import Settings
from cellpulse.steps import Outputs, Step, built_on, exclusive, file_marks, store_step
from cellpulse.store.reading import open_histories
from cellpulse.workspace import Workspace


@exclusive
def features(workspace: Workspace, settings: Settings) -> list[str]:
    """Describe each subscriber in a workspace's store by 50 features. Returns a summary in words."""

    def work(out: Outputs) -> Iterator[str]:
        histories = open_histories(workspace, settings)
        table = out.table("features", user_features(histories))
        if len(histories.masts):
            out.publish("mean_positions", density_grid(table, square_km(histories.masts.xy)))
        yield f"Features: {table.count():,} subscribers have {settings.features.min_events} events or more."

    return store_step("features", workspace, settings, ["features"]).perform("Computing features", work)


@exclusive
def segments(workspace: Workspace, settings: Settings, model: Location | None = None) -> list[str]:
    """Fit segments to the workspace's features, or apply the `model` file of an earlier fit."""
    settings, source = built_on("features", features, workspace, settings)

    def work(out: Outputs) -> Iterator[str]:
        table = workspace.table("features")
        sample = draw_sample(table, settings)
        fitted = _read_model(workspace, model) if model else fit_sample(table, sample, settings)
        if absent := [name for name in fitted.features if len(sample) and not sample[name].count()]:
            raise InputError(f"The model in {model} needs features that these events cannot give: {', '.join(absent)}.")
        means = segment_means(table, out.table("segments", assign_segments(table, fitted)), fitted)
        pairs = correlations(sample[fitted.features].to_numpy(), fitted.features)
        out.keep_file("segment_model.json", fitted.model_dump_json(indent=1).encode())
        out.keep(
            segment_means=means,
            feature_correlations=pairs,
            feature_compression=compression(fitted),
            feature_importance=importance(fitted, np.array(fitted.centres)),
        )
        for name, figures in _public(fitted, means, pairs, sample.count().to_dict(), settings).items():
            out.publish(name, figures)
        return _summary(fitted, means)

    inputs = {"built_on": source.run, "model": file_marks(workspace, model or ())}
    step = Step("segments", workspace, settings, ["analysis", "segments"], inputs, source.period)
    return step.perform("Finding segments", work)


def _read_model(workspace: Workspace, path: Location) -> SegmentModel:
    try:
        model = SegmentModel.model_validate_json(workspace.files.read(workspace.files.one(path).path))
    except ValidationError as error:
        raise InputError(
            f"{path} is not a segment model ({error.errors()[0]['msg']}). "
            "Give the restricted/segment_model.json of an earlier run."
        ) from None
    if unknown := set(model.features) - set(FEATURES):
        raise InputError(f"The model in {path} has an unknown feature, {min(unknown)}.")
    return model


def _public(
    model: SegmentModel, means: pl.DataFrame, pairs: pl.DataFrame, known: dict[str, int], settings: Settings
) -> dict[str, Figures]:
    profiles = Figures(means, ("segment", "feature"), {"size": SUBSCRIBERS}, resting_on("mean", "standardised"))
    # Centres are people, so the published ranking comes from the segment means that passed.
    passed = screen(profiles, settings.disclosure)
    centres = np.zeros((len(model.centres) + 1, len(model.features)))
    centres[passed["segment"], [*map(model.features.index, passed["feature"])]] = passed["standardised"]
    ranking = importance(model, centres).with_columns(subscribers=pl.col("feature").replace_strict(known))
    kept = compression(model).with_columns(subscribers=max(known.values()))
    return {
        "segments": profiles,
        "feature_correlations": Figures(
            pairs, ("feature_a", "feature_b", "scale"), resting_on(SUBSCRIBERS), resting_on("r", "p_value")
        ),
        "feature_compression": Figures(
            kept, ("variance_kept",), values=resting_on("dimensions", "features", "compression")
        ),
        "feature_importance": Figures(ranking, ("feature",), values=resting_on("by_pca", "by_segments")),
    }


def _summary(model: SegmentModel, means: pl.DataFrame) -> Iterator[str]:
    sizes = means.unique("segment", maintain_order=True)["size"]
    shares = ", ".join(f"{share:.0%}" for share in sizes / sizes.sum())
    yield (
        f"Segments: {len(sizes)} among {sizes.sum():,} people ({shares}). "
        f"{model.dimensions_for(0.95)} components hold 95% of the variance of {len(model.features)} features."
    )
    for reason in sorted(set(model.left_out.values())):
        names = ", ".join(name for name, why in model.left_out.items() if why == reason)
        yield f"Features left out as {reason}: {names}."

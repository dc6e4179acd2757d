import io

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cellpulse import api
from processes import CELLPULSE, server, succeed
from support import by_hours, calls_in_order, comparable, settings_with

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with server("kafka", tmp_path_factory.mktemp("kafka"), 1) as (address, _):
        yield address


def send(spark, kafka, text, *more):
    records = spark.createDataFrame([(line,) for line in [*text.splitlines(), *more]], "value string")
    records.write.format("kafka").options(**kafka.options(spark, settings_with().stream), topic=kafka.topic).save()


def batch_flags(site, calls):
    site.ingest(calls.write_csv())
    api.anomalies(site.workspace, settings_with())
    return comparable(site.table("outliers"))


def test_lines_from_a_topic_give_the_batchs_flags_across_a_restart(site, spark, broker):
    calls, kafka = calls_in_order(spark), api.Kafka(broker, "lines")
    arguments = [
        "--kafka",
        broker,
        "--topic",
        "lines",
        "--set",
        f"events.names={','.join(calls.columns)}",
        "--timezone",
        "UTC",
    ]
    *first, last = by_hours(calls, 200)
    for rows, end in ((pl.concat(first), "--drain"), (last, "--close-days")):
        send(spark, kafka, rows.write_csv(include_header=False), "not,a,call")
        said = succeed(*CELLPULSE, "stream", *arguments, "--out", site.out, end)
        assert "0 late and 1 malformed" in said
    assert_frame_equal(comparable(site.table("live_outliers")), batch_flags(site, calls))


def test_json_in_and_flags_out(site, spark, broker):
    calls, source, sink = calls_in_order(spark, days=7), api.Kafka(broker, "json"), api.Kafka(broker, "flags")
    send(spark, source, calls.write_ndjson(), '{"user": "cut off')
    api.stream(site.workspace, settings_with(), api.StreamOptions(source, sink=sink, drain=True, close_days=True))
    sent = spark.read.format("kafka").options(**sink.options(spark, settings_with().stream), subscribe="flags").load()
    flags = pl.read_ndjson(io.BytesIO(b"\n".join(sent.toArrow()["value"].to_pylist())))
    flags = flags.with_columns(pl.col("time").str.to_datetime(time_zone="UTC"), pl.col("day").str.to_date())
    assert_frame_equal(comparable(flags), batch_flags(site, calls))
    assert site.table("live_rejected").select("reason", "raw").rows() == [("malformed row", '{"user": "cut off')]

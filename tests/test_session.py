from cellpulse.session import session_setting


def test_overlapping_settings_hold_until_the_last_ends(spark):
    key = "spark.sql.parquet.outputTimestampType"
    before, (first, second) = spark.conf.get(key), (session_setting(spark, key, "TIMESTAMP_MILLIS") for _ in range(2))
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert spark.conf.get(key) == "TIMESTAMP_MILLIS"
    assert spark.conf.get(key) == before

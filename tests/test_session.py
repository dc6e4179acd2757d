from cellpulse.session import _local_settings, session_setting


def test_the_heap_follows_sparks_own_variable(monkeypatch):
    monkeypatch.setenv("SPARK_DRIVER_MEMORY", "7g")
    assert _local_settings()["spark.driver.memory"] == "7g"


def test_overlapping_settings_hold_until_the_last_ends(spark):
    key = "spark.sql.parquet.outputTimestampType"
    before, (first, second) = spark.conf.get(key), (session_setting(spark, key, "TIMESTAMP_MILLIS") for _ in range(2))
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert spark.conf.get(key) == "TIMESTAMP_MILLIS"
    assert spark.conf.get(key) == before

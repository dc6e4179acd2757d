import pytest
from hypothesis import settings

from cellpulse.session import start_spark
from support import Site

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    session = start_spark(tmp_path_factory.mktemp("spark") / "spark.log")
    # Nothing may depend on the session's zone.
    session.conf.set("spark.sql.session.timeZone", "Pacific/Chatham")
    yield session
    session.stop()


@pytest.fixture
def site(spark, tmp_path):
    return Site(spark, tmp_path)

"""spark-submit jobs/ingest.py takes the options of `cellpulse ingest`."""

from cellpulse.cli import job

if __name__ == "__main__":
    job("ingest")

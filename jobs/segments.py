"""spark-submit jobs/segments.py takes the options of `cellpulse segments`."""

from cellpulse.cli import job

if __name__ == "__main__":
    job("segments")

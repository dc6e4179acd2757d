"""spark-submit jobs/stream.py takes the options of `cellpulse stream`."""

from cellpulse.cli import job

if __name__ == "__main__":
    job("stream")

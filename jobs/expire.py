"""spark-submit jobs/expire.py takes the options of `cellpulse expire`."""

from cellpulse.cli import job

if __name__ == "__main__":
    job("expire")

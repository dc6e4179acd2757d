"""spark-submit jobs/check.py takes the options of `cellpulse check`."""

from cellpulse.cli import job

if __name__ == "__main__":
    job("check")

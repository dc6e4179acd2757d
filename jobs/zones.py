"""spark-submit jobs/zones.py takes the options of `cellpulse zones`."""

from cellpulse.cli import job

if __name__ == "__main__":
    job("zones")

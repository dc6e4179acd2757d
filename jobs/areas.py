"""spark-submit jobs/areas.py takes the options of `cellpulse areas`."""

from cellpulse.cli import job

if __name__ == "__main__":
    job("areas")

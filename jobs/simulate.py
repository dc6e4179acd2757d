"""spark-submit jobs/simulate.py takes the options of `cellpulse simulate`."""

from cellpulse.cli import job

if __name__ == "__main__":
    job("simulate")

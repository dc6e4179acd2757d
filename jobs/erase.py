"""spark-submit jobs/erase.py takes the options of `cellpulse erase`."""

from cellpulse.cli import job

if __name__ == "__main__":
    job("erase")

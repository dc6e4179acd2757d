"""spark-submit jobs/places.py takes the options of `cellpulse places`."""

from cellpulse.cli import job

if __name__ == "__main__":
    job("places")

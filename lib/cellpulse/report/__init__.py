"""The report: one HTML file, drawn from `public/` and nothing else."""

"""What a run tells a person: figures, findings, plots and the page."""

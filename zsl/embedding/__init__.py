"""From photos and texts to the views and vectors of a run's models. Only running a model needs torch."""

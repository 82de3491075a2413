"""From a draft's inputs and the log to a published run. Every command that changes a model ends here."""

"""From the log of labels to the labelled photos, and from what people give to its entries. No torch."""

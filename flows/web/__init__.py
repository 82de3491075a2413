"""`zsl web`: the page, and the JSON interface behind it."""

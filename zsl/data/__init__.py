"""Reading what the user has: photos or features, the attribute sheet and the split. No torch in here."""

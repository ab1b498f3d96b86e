"""The archive service: TAP, its guard and limits, and the query page."""

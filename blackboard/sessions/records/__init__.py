"""A session's decision record, and laying a report out for a person."""

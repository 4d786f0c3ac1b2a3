"""Questions, opinions, escalations and the sessions that hold them."""

"""Pictures of results. Nothing here changes matplotlib's settings, style or backend."""

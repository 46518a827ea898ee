"""Running a fit's tasks in parallel."""

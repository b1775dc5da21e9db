"""Tasks, their scheduler, the trial loop and the finals."""

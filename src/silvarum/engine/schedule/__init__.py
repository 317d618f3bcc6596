"""The order of a run's tasks: the plan, the working front, handing tasks out, and checkpoints."""

"""The parts of a run that is at work: its view, scheduler, budget and resources."""

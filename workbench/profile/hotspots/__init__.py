"""From samples to hotspots: wall_time, routes, totals, attribution and tally, in that order."""

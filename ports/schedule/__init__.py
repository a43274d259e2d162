"""Which loops may run in parallel, and the rewrites that make more of them do so."""

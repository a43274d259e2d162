"""Recording a program, and ranking where its time went."""

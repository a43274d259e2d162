"""One module per subcommand: parse, call the engine, print."""

"""One module for each verb, offering `add_arguments(parser)` and `run(args)`."""

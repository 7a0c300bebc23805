"""The verbs. Each module offers `add_arguments(parser)` and `run(args)`; `cli.py` says which serve several."""

from ascend_matrix.cli import main

raise SystemExit(main())

"""Roll up the loops that tracing, export, freezing and scripting have unrolled."""

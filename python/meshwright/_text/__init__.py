"""What the command line has Python do with text: render chat templates, and read Parquet."""
